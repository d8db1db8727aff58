"""What `Shell` says to its bash.

Bash is interactive, so that an interrupt or an error returns it to its prompt with its state intact. Its own output
goes nowhere; only a command, and the marker that follows it, are pointed at the terminal's PTY, or at its pipe,
which is descriptor 29. So no prompt, trace or shell option can show or hide the marker.
"""

BASH = ["env", "HISTFILE=/dev/null", "bash", "--noprofile", "--norc", "--noediting", "+H", "+o", "history", "-i"]
# If a command has shadowed or disabled our builtins, `__dshconf_end` brings them back: in POSIX mode no function
# stands in for `unset`. A shell that is past repair, as with one of our variables read-only, is ended, so that nobody
# waits for its marker. PROMPT_COMMAND is put aside until the next command, or it would run after the marker.
SETUP = rb"""exec 29>&1 >/dev/null 2>&1; unset HISTFILE MAILCHECK PROMPT_COMMAND TMOUT; PS1=; shopt -u checkwinsize
less() { command less "$@" | cat; }; more() { command more "$@" | cat; }
__dshconf_ok() {
  ((__dshconf_ok = 0, 1)) && builtin eval '\builtin local __dshconf_{job,name,new,own,prompt,status} &&
  \builtin printf -v __dshconf_ok 1' && [[ $__dshconf_ok == 1 && $- != *r* ]]
}
__dshconf_end() {
  __dshconf_ok || {
    POSIXLY_CORRECT=1; unset -f builtin enable; unset POSIXLY_CORRECT; enable builtin eval printf; __dshconf_ok
  } && if [[ ${PROMPT_COMMAND[*]-}${__dshconf_prompt[*]-} ]]; then
    ((__dshconf_status |= 256)); __dshconf_prompt+=(${PROMPT_COMMAND[@]+"${PROMPT_COMMAND[@]}"})
    builtin unset PROMPT_COMMAND || __dshconf_prompt=()
  fi && builtin printf '\036%s%03d' "$1" "$__dshconf_status" >&29 || /bin/sh -c 'kill -9 $PPID' || builtin kill -9 $$
}
readonly -f __dshconf_ok __dshconf_end
"""
# It prints the marker and the status, which gains 256 if a trap or PROMPT_COMMAND would run beside the next command.
# A function cannot see these traps. Listing one to a closed output fails.
END = rb"""((__dshconf_status = $?, 1)); \builtin trap -p DEBUG ERR CHLD >&- || ((__dshconf_status |= 256)); \__dshconf_end %s%s
"""  # noqa: E501
RESTORE_PROMPT = (
    rb"""[[ ${__dshconf_prompt[*]-} ]] && PROMPT_COMMAND=("${__dshconf_prompt[@]}") __dshconf_prompt=(); """
)
# Behind `builtin`, `&&` keeps `set -e` from acting on eval's own status, and leaves it in force inside. The output is
# opened anew, so that a program that makes it non-blocking does so for no other command.
RUN = rb"""__dshconf_job=${!-0}; \builtin eval -- $'%s' </dev/null >>%s 2>&1 29>&- && ((1))
"""
END_NEW_JOBS = rb"""\builtin enable jobs kill wait; for __dshconf_new in $(\builtin jobs -p); do
if ((__dshconf_new > __dshconf_job)); then \builtin kill -9 -- -$__dshconf_new; \builtin wait $__dshconf_new; fi ||
((1)); done; \builtin jobs
"""
# Its status is 1 if one of the names is an alias, a function, or a program in the workspace or the temp folder.
REDEFINES = rb"""__dshconf_own=0; for __dshconf_name in %s; do
if [[ ${BASH_ALIASES[$__dshconf_name]+1} ]] || \builtin declare -F "$__dshconf_name"; then __dshconf_own=1; fi
if [[ ${BASH_CMDS[$__dshconf_name]-} ]] || \builtin hash "$__dshconf_name"; then
case ${BASH_CMDS[$__dshconf_name]-} in [!/]* | %s/* | %s/*) __dshconf_own=1; esac; fi
done; ((!__dshconf_own)) && ((1))
"""
SAVE_STATE = rb"""(\builtin set +eu; \builtin umask 77; IFS=$'\n'; { \builtin printf '%%s\0' %s "$PWD"
for __dshconf_name in $(\builtin compgen -e); do \builtin printf '%%s\0' "$__dshconf_name" "${!__dshconf_name}"; done
} >|%s) && ((1))
"""


def quoted(command: str) -> bytes:
    """An interrupt makes bash drop what it has read of a line. The rest then has one open quote, and cannot run."""
    data = command.encode()
    for special in b"\\'#\n\r":
        data = data.replace(bytes([special]), b"\\%03o" % special)
    return data
