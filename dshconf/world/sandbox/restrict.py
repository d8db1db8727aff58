"""A script: `restrict.py GRANT... -- PROGRAM...` runs a program under Landlock. Of ours it imports only a neighbour.

A grant is `rPATH` (read), `wPATH` (also write), `sPATH` (also connect to Unix sockets), `offline` or `supervised`,
with which `supervisor.py` decides on Unix sockets.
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

# The audit id, then the numbers of socketpair, socket, bind and connect.
MACHINES = {"x86_64": (0xC000003E, 53, 41, 49, 42), "aarch64": (0xC00000B7, 199, 198, 200, 203)}
_SECCOMP = {"x86_64": 317, "aarch64": 277}
_IO_URING_SETUP, _X32 = 425, 0x40000000
_UNIX, _NETLINK, _DATAGRAM, _RAW = 1, 16, 2, 3
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _SUPERVISE, _DENY = 0x7FFF0000, 0x7FC00000, 0x50000 | 13  # EACCES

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


def _filter_sockets(offline: bool, unix: int) -> int:
    """A seccomp filter for what Landlock cannot stop: all of the network, and Unix sockets before Linux 7.1.

    `unix` is the verdict on those. Returns the file on which a supervisor listens.
    """
    machine, socketpair, socket, bind, connect = MACHINES[os.uname().machine]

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
        *answer(_IF_EQUAL, _UNIX, unix),
        *answer(_IF_EQUAL, _NETLINK, _ALLOW),
    ]
    program = steps + on_call(socket, family, _DENY if offline else _ALLOW)
    if unix == _SUPERVISE:
        program += answer(_IF_EQUAL, bind, unix) + answer(_IF_EQUAL, connect, unix)
    if unix != _ALLOW:  # a pair of datagram sockets can still send to any address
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
    flags = _NEW_LISTENER | _WAIT_KILLABLE if unix == _SUPERVISE else 0
    return _checked(_libc.syscall(_SECCOMP[os.uname().machine], _SET_FILTER, flags, header))


def _restrict(grants: list[str]) -> None:
    offline, unix = "offline" in grants, "supervised" not in grants
    connect, scopes = _RESOLVE_UNIX if unix else 0, _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= 6 else 0
    handled = struct.pack("=QQQ", _EVERYTHING | connect, 0, scopes)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    _grant(ruleset, "/", _READ_DIR)  # or no folder above a hidden path could be listed
    writes = _EVERYTHING & ~(_MAKE_CHAR | _MAKE_BLOCK)
    rights = {"r": _EXECUTE | _READ_FILE, "w": writes, "s": writes | connect}
    for grant in grants:
        if grant[1:2] == "/":
            _grant(ruleset, grant[1:], rights[grant[0]])
    _checked(_libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    if os.geteuid() == 0:
        header = ctypes.create_string_buffer(struct.pack("=Ii", 0x20080522, 0))
        held = ctypes.create_string_buffer(24)
        _checked(_libc.capget(header, held))
        kept = struct.unpack_from("=I", held)[0] & _ROOT_KEEPS
        _checked(_libc.capset(header, struct.pack("=6I", kept, kept, 0, 0, 0, 0)))
    if not unix:
        _supervise(ruleset, [grant[1:] for grant in grants if grant.startswith("s/")], offline)
    elif offline:
        _filter_sockets(offline, _ALLOW)
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


def _supervise(ruleset: int, folders: list[str], offline: bool) -> None:
    """The supervisor is confined too. The command is confined once more, which keeps it from tracing the supervisor."""
    sys.path.append(os.path.dirname(__file__))
    import supervisor  # type: ignore[import-not-found]

    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    channel = supervisor.start(MACHINES[os.uname().machine][2:], folders)
    try:
        listener = _filter_sockets(offline, _SUPERVISE)
    except OSError:  # a process can have only one supervisor, and we run under another's
        _filter_sockets(offline, _DENY)
    else:
        supervisor.hand_over(channel, listener)
    channel.close()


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
