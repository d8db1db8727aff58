"""A script: `restrict.py GRANT... -- PROGRAM...` runs a program under Landlock. It imports nothing of ours.

A grant is `rPATH`, `wPATH` or `offline`.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum, which doubles the start-up time
import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE = 1, 2, 4, 8, 1 << 6, 1 << 11, 1 << 14
_EVERYTHING = (1 << 15) - 1
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_BIND_AND_CONNECT_TCP = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_NO_NEW_PRIVS = 38
_ROOT_KEEPS = 0b1011  # CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def abi() -> int:
    """The kernel's Landlock version; below 1 without it."""
    return int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)) if sys.platform == "linux" else 0


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return
    rights &= _EVERYTHING if os.path.isdir(path) else _FILE_RIGHTS
    _checked(_libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0))
    os.close(fd)


def _restrict(grants: list[str]) -> None:
    network = _BIND_AND_CONNECT_TCP if "offline" in grants else 0
    handled = struct.pack("=QQQ", _EVERYTHING, network, _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= 6 else 0)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    _grant(ruleset, "/", _READ_DIR)  # or no folder above a hidden path could be listed
    for grant in grants:
        if grant[0] in "rw":
            writes = _EVERYTHING & ~(_MAKE_CHAR | _MAKE_BLOCK)
            _grant(ruleset, grant[1:], writes if grant[0] == "w" else _EXECUTE | _READ_FILE)
    _checked(_libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    if os.geteuid() == 0:
        header = ctypes.create_string_buffer(struct.pack("=Ii", 0x20080522, 0))
        held = ctypes.create_string_buffer(24)
        _checked(_libc.capget(header, held))
        kept = struct.unpack_from("=I", held)[0] & _ROOT_KEEPS
        _checked(_libc.capset(header, struct.pack("=6I", kept, kept, 0, 0, 0, 0)))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


if __name__ == "__main__":
    split = sys.argv.index("--")
    _restrict(sys.argv[1:split])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[split + 1], sys.argv[split + 1 :])
    except OSError as error:
        print(f"{sys.argv[split + 1]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
