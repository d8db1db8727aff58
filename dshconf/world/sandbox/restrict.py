"""A script: `restrict.py GRANT... -- PROGRAM...` runs a program under Landlock. It imports nothing of ours.

A grant is `rPATH` (read), `wPATH` (also write), `sPATH` (also connect to Unix sockets), `offline` or `no-sockets`.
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
_RESOLVE_UNIX = 1 << 16
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_NO_NEW_PRIVS = 38
_ROOT_KEEPS = 0b1011  # CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER

MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}  # audit id, socket, socketpair
_IO_URING_SETUP, _X32 = 425, 0x40000000
_UNIX, _NETLINK, _DATAGRAM, _RAW = 1, 16, 2, 3
_SET_SECCOMP, _FILTER = 22, 2
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x50000 | 13  # EACCES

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
    rights &= ~0 if os.path.isdir(path) else _FILE_RIGHTS | _RESOLVE_UNIX
    _checked(_libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0))
    os.close(fd)


def _filter_sockets(offline: bool, unix: bool) -> None:
    """A seccomp filter for what Landlock cannot stop: all of the network, and Unix sockets before Linux 7.1."""
    machine, socket, socketpair = MACHINES[os.uname().machine]

    def answer(test: int, value: int, verdict: int) -> list[tuple[int, ...]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, verdict)]

    def on_call(number: int, steps: list[tuple[int, ...]], verdict: int) -> list[tuple[int, ...]]:
        return [(_IF_EQUAL, 0, len(steps) + 1, number), *steps, (_RETURN, 0, 0, verdict)]

    steps: list[tuple[int, ...]] = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, machine),
        (_RETURN, 0, 0, _DENY),
        (_LOAD, 0, 0, 0),
    ]
    steps += answer(_IF_AT_LEAST, _X32, _DENY) + answer(_IF_EQUAL, _IO_URING_SETUP, _DENY)  # other ways to a socket
    family = [
        (_LOAD, 0, 0, 16),
        *answer(_IF_EQUAL, _UNIX, _ALLOW if unix else _DENY),
        *answer(_IF_EQUAL, _NETLINK, _ALLOW),
    ]
    program = steps + on_call(socket, family, _DENY if offline else _ALLOW)
    if not unix:  # a pair of datagram sockets can still send to any address
        kind = [
            (_LOAD, 0, 0, 24),
            (_AND, 0, 0, 15),
            *answer(_IF_EQUAL, _DATAGRAM, _DENY),
            *answer(_IF_EQUAL, _RAW, _DENY),
        ]
        program += on_call(socketpair, kind, _ALLOW)
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _checked(_libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), header))


def _restrict(grants: list[str]) -> None:
    offline, unix = "offline" in grants, "no-sockets" not in grants
    connect, scopes = _RESOLVE_UNIX if unix else 0, _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= 6 else 0
    handled = struct.pack("=QQQ", _EVERYTHING | connect, 0, scopes)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    _grant(ruleset, "/", _READ_DIR)  # or no folder above a hidden path could be listed
    writes = _EVERYTHING & ~(_MAKE_CHAR | _MAKE_BLOCK)
    rights = {"r": _EXECUTE | _READ_FILE, "w": writes, "s": writes | connect}
    for grant in grants:
        if grant[0] in rights:
            _grant(ruleset, grant[1:], rights[grant[0]])
    _checked(_libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    if offline or not unix:
        _filter_sockets(offline, unix)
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
