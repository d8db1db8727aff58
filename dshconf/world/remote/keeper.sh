# Stays outside the sandbox for as long as the link does: answers questions about the machine, and ends our processes.

# keep TAG EARLIER MARK: tags start with TAG while this keeper lives; EARLIER also matches those of a lost link.
keep() {
  reap "$2"
  serve "$3"
  rm -rf "$folder"
  reap "$1"
}

# The state folder, our folder in it, the system, the user id, bash, and the environment. Only $wanted values are sent.
settle() {
  local name wanted=' HOME PATH VIRTUAL_ENV SSH_AUTH_SOCK '
  [[ -r /proc/self/limits ]] || fail "it is not Linux with /proc mounted" || return
  resolve "$HOME/.dshconf"
  state=$REPLY
  if ! (umask 77 && mkdir -p "$state/tmp" 2>/dev/null) || [[ ! -w $state/tmp ]]; then
    state=/tmp/dshconf-$EUID
    (umask 77 && mkdir -p "$state/tmp") && [[ -O $state && ! -L $state ]] || fail "cannot use $state" || return
  fi
  folder=$state/tmp/link-$1
  mkdir "$folder" && : >>"$state/tmp/empty" || return
  printf '%s\0' "$state" "$folder" "$(uname -s)" "$EUID" "$BASH"
  for name in $(compgen -e); do
    [[ $wanted == *" $name "* ]] && printf '%s\0' "$name=${!name}" || printf '%s\0' "$name="
  done
}

describe() {
  local pid line
  for pid in $(tagged "$1"); do
    IFS= read -r -d '' line <"/proc/$pid/stat"
    printf '%s %s' "$pid" "${line##*) }"
  done 2>/dev/null
  return 0
}

# Remove this session's temp folder, and those that killed harnesses left a month ago.
discard() {
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }
  find "$state/tmp" -maxdepth 1 -name 'remote-*' -mtime +30 -exec rm -rf {} +
}

# The questions of a survey.
ask_real() { resolve "$1" >/dev/null && printf %s "$REPLY" || printf %s "$1"; }
ask_kind() { if [[ -d $1 ]]; then printf folder; elif [[ -S $1 ]]; then printf socket; elif [[ -e $1 ]]; then printf other; fi; }
ask_link() { [[ -L $1 ]] && printf yes; }
ask_text() { [[ -f $1 ]] && head -c 4000000 "$1" | tr -d '\0'; }
ask_links() { local path; for path in "$1"/*; do [[ -L $path ]] && readlink "$path"; done; }
ask_glob() { local path; for path in "$1"/$2; do [[ -e $path ]] && printf '%s\n' "$path"; done; }
ask_which() { local path; path=$(type -P -- "$1") && printf %s "$path"; }
