# File operations, run inside the sandbox of one policy. The harness has checked the path against the policy.

export TZ=UTC0 # for stamps; it saves reading a file
usual_mask=$(umask)

# Short text passes through a variable, which saves a process, unless this bash mangles the bytes that it uses itself.
short=0
IFS= read -r -N 4 text < <(printf '\1\177\1\n') && [[ $(printf %s "$text" | od -An -to1) == ' 001 177 001 012' ]] && short=30000

# at PATH SIZE OPERATION...: if PATH is not yet resolved, skip SIZE bytes of input and say what it resolves to instead.
at() {
  local path=$1 size=$2
  resolve "$path" || { skip; return 1; }
  [[ $REPLY == "$path" ]] || { skip; printf %s "$REPLY"; return 99; }
  "${@:3}"
}

skip() { ((size == 0)) || head -c "$size" >/dev/null; }

do_resolve() { printf %s "$path"; }

do_stat() {
  [[ -e $path || ! -x ${path%/*}/ ]] || fail ENOENT || return # which saves a process
  stat -c '%f %s %i:%s:%y' "$path"
}

do_exists() { [[ -e $path ]] || do_stat; }

do_entries() {
  local entry kind
  [[ -d $path && -r $path ]] || { ls -d "$path/." >/dev/null && fail EACCES; return 1; }
  for entry in "${path%/}"/*; do
    if [[ -L $entry ]]; then kind=other; elif [[ -f $entry ]]; then kind=file; elif [[ -d $entry ]]; then kind=folder; else kind=other; fi
    printf '%s/%s\0' $kind "${entry##*/}"
  done
}

# do_read LIMIT: it prints more than that only for a short file, or one that is growing.
do_read() {
  [[ ! -d $path ]] || fail EISDIR || return
  [[ -f $path || ! -e $path ]] || fail EINVAL || return
  local text
  [[ -r $path ]] || { : <"$path"; return 1; }
  if ((short)) && ! IFS= read -r -d '' -n "$short" text <"$path" && [[ $text ]]; then # it met no NUL and no limit
    printf %s "$text"
  else
    (($(stat -c %s "$path") <= $1)) || fail EFBIG || return
    head -c $(($1 + 1)) <"$path"
  fi
}

# do_write NAME STAMP SPARE_FOLDER IS_TEXT [IN_PLACE]: all the data arrives in a file NAME before the real one is touched.
do_write() {
  local staged=${path%/*}/$1 stamp=$2 is_text=$4 in_place=$5 status
  if [[ $stamp ]]; then
    [[ -f $path ]] || { skip; [[ -e $path ]] && echo ESTALE || echo ENOENT; return 1; }
    [[ -w $path ]] || { skip; fail EACCES; return; }
    [[ -w ${path%/*}/ ]] || staged=$3/$1 in_place=yes
    replace
  else
    create
  fi
  status=$?
  [[ -e $staged ]] && rm -f "$staged"
  return $status
}

receive() {
  local text
  if [[ $is_text ]] && ((0 < size && size < short)); then
    IFS= read -r -N "$size" text && printf %s "$text" >>"$staged"
  else # a full disk may stop `head` with data unread, after which the input is no longer requests
    head -c "$size" >>"$staged" || { rm -f "$staged"; printf '%s%03d' "$mark" 98; exit; }
  fi
}

create() {
  { [[ -d ${path%/*}/ ]] || mkdir -p "${path%/*}"; } && : >"$staged" || { skip; return 1; }
  receive || return
  [[ $(stat -c %s "$staged") == "$size" ]] || fail EIO || return
  [[ ! -e $path && ! -L $path ]] || fail EEXIST || return
  mv "$staged" "$path"
}

replace() {
  local made facts links mode owner length now has_mode new_owner new_length
  umask 77
  : >"$staged" && made=yes
  umask "$usual_mask"
  [[ $made ]] || { skip; return 1; }
  receive || return
  cp --attributes-only --preserve=mode,xattr "$path" "$staged" 2>/dev/null & # BusyBox's refuses
  facts=$(stat -c '%h %a %u:%g %s %i:%s:%y' "$path" "$staged") || { wait; return 1; }
  wait $! && has_mode=yes
  set -- ${facts%$'\n'*}
  links=$1 mode=$2 owner=$3 length=$4 now=${*:5}
  set -- ${facts#*$'\n'}
  new_owner=$3 new_length=$4
  [[ $new_length == "$size" ]] || fail EIO || return
  [[ $now == "$stamp" ]] || fail ESTALE || return
  # A rename would cut the file off from its other names, and fails on a mount point.
  if [[ ! $in_place ]] && ((links == 1)); then
    { [[ $new_owner == "$owner" ]] || { chown "$owner" "$staged" && has_mode=; }; } &&
      { [[ $has_mode ]] || chmod "$mode" "$staged"; } && mv -f "$staged" "$path" && return
  fi 2>/dev/null
  # The file grows first, so that a full disk leaves it as it was.
  tail -c "+$((length + 1))" "$staged" >>"$path" || { cut_to "$length"; return 1; }
  cat "$staged" 1<>"$path" && cut_to "$size"
}

cut_to() { dd if=/dev/null of="$path" bs=1 seek="$1" 2>/dev/null; }
