"""Gives commands Unix sockets of their own where Landlock cannot tell them from the host's, as before Linux 7.1.

Seccomp hands it each `socket(AF_UNIX)`, `bind` and `connect`. A command's new socket is a placeholder that is connected
already, and so can reach nothing. Binding or connecting swaps it for a real one that is made here. Other calls go on
unchanged, which is safe whatever the command does meanwhile, as it never holds a Unix socket that it could connect.

`restrict.py` loads it, so it imports nothing of ours.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` and `socket` import enum, which is slow
import _socket
import _thread
import ctypes
import errno
import fcntl
import os
import select
import struct
from _collections_abc import Callable

_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE, _SET_FD, _AND_ANSWER = 1, 1, 2
_SET_CHILD_SUBREAPER = 36
_LONGEST_ADDRESS = 110
_SHIELDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP)


def start(calls: tuple[int, ...], folders: list[str]) -> _socket.socket:
    """Fork, and return in the child, which must `hand_over` its filter. The parent serves it, and ends as it does.

    `calls` are the numbers of socket, bind and connect. Sockets in `folders` are the command's own.
    """
    ours, theirs = _socket.socketpair()
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # Yama lets us read only descendants' memory
    if not (child := os.fork()):
        return theirs
    theirs.close()
    for number in _SHIELDED:
        signal.signal(number, signal.SIG_IGN)
    supervisor = None
    for _, _, data in ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        supervisor = Supervisor(struct.unpack("i", data)[0], calls, folders)
        _thread.start_new_thread(supervisor.serve, ())
    os.closerange(0, 3)  # or the command could not close its end of a pipe
    for _ in range(3):
        os.open("/dev/null", os.O_RDWR)
    while (ended := os.wait())[0] != child:
        pass
    if supervisor and supervisor.is_needed() and not os.fork():  # for what stays in the background
        supervisor.serve()
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def hand_over(channel: _socket.socket, listener: int) -> None:
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    os.close(listener)


class Supervisor:
    """Answers the calls of all processes under one seccomp filter."""

    def __init__(self, listener: int, calls: tuple[int, ...], folders: list[str]) -> None:
        self._listener, (self._socket, self._bind, _) = listener, calls
        temp = os.environ.get("TMPDIR", "")  # it may be a link with a shorter name
        names = [*folders, temp] if temp and os.path.realpath(temp) in folders else folders
        self._folders = tuple(os.fsencode(os.path.join(folder, "")) for folder in names)
        self._placeholders: dict[str, int] = {}  # the type of each, by its name in /proc
        self._bound: set[object] = set()  # the addresses and inodes of the sockets that were bound here
        self._binding = _thread.allocate_lock()

    def is_needed(self, patience: int | None = 0) -> bool:
        """Whether any process is left."""
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        return not any(events & select.POLLHUP for _, events in waiting.poll(patience))

    def serve(self) -> None:
        while self.is_needed(None):
            try:
                fcntl.ioctl(self._listener, _RECEIVE, notice := bytearray(80))
            except OSError:  # the call was interrupted
                continue
            call, pid, _, number, _, _, fd, second, size = struct.unpack_from("=QIIiIQi4xQI", notice)
            if number == self._socket:
                self._answer(call, self._new, second & 0xFFFFFFFF)
            elif kind := self._placeholders.get(_link(f"/proc/{pid}/fd/{fd}")):  # in a thread, as connecting may wait
                _thread.start_new_thread(self._answer, (call, self._replace, number, kind, pid, fd, second, size))
            else:
                self._send(call, 0, _CONTINUE)

    def _send(self, call: int, error: int, flags: int = 0) -> None:
        try:
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", call, 0, -error, flags))
        except OSError:
            return

    def _answer(self, call: int, work: Callable[..., None], *arguments: int) -> None:
        try:
            work(call, *arguments)
        except (OSError, ValueError, OverflowError) as error:
            self._send(call, getattr(error, "errno", None) or errno.EINVAL)

    def _give(self, call: int, made: _socket.socket, flags: int, how: int, fd: int = 0) -> None:
        made.setblocking(not flags & os.O_NONBLOCK)
        request = struct.pack("=QIIII", call, how, made.fileno(), fd, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_FD, request)

    def _new(self, call: int, flags: int) -> None:
        if (kind := flags & 15) not in (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET):
            raise OSError(errno.EACCES, "a datagram can be sent to any address")
        made, other = _socket.socketpair(_socket.AF_UNIX, kind)
        self._placeholders[_link(f"/proc/self/fd/{made.fileno()}")] = kind
        self._give(call, made, flags, _AND_ANSWER)
        other.close()

    def _replace(self, call: int, number: int, kind: int, pid: int, fd: int, pointer: int, size: int) -> None:
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            address = os.pread(memory.fileno(), min(size, _LONGEST_ADDRESS), pointer)[2:]
        address = address if address.startswith(b"\0") else address.partition(b"\0")[0]
        flags, made = _octal(f"/proc/{pid}/fdinfo/{fd}", b"flags:"), _socket.socket(_socket.AF_UNIX, kind)
        placeholder = _link(f"/proc/{pid}/fd/{fd}")
        made.setblocking(not flags & os.O_NONBLOCK)
        (self._listen if number == self._bind else self._connect)(made, pid, address)
        self._give(call, made, flags, _SET_FD, fd)
        self._placeholders.pop(placeholder, None)
        made.close()
        self._send(call, 0)

    def _listen(self, made: _socket.socket, pid: int, address: bytes) -> None:
        """Landlock, which confines this process too, decides where. A socket that listens cannot connect."""
        with self._binding:
            os.chdir(f"/proc/{pid}/cwd")
            os.umask(_octal(f"/proc/{pid}/status", b"Umask:"))
            made.bind(address)
            made.listen()
            self._bound |= {os.fsencode(made.getsockname()), os.stat(address)[1:3] if address[:1].strip(b"\0") else 0}

    def _connect(self, made: _socket.socket, pid: int, address: bytes) -> None:
        refusal = OSError(errno.EACCES, "not the command's own socket")
        if address.startswith(b"\0"):
            if address not in self._bound:
                raise refusal
            made.connect(address)
            return
        file = os.open(os.path.join(b"/proc/%d/cwd" % pid, address), os.O_PATH)
        try:
            path = b"/proc/self/fd/%d" % file  # which no rename or link can redirect
            if not (os.readlink(path).startswith(self._folders) or os.fstat(file)[1:3] in self._bound):
                raise refusal
            made.connect(path)
        finally:
            os.close(file)
        name = os.fsencode(made.getpeername())  # one of the host's may have been moved or linked here from /tmp
        if name.startswith(b"/") and not (name.startswith(self._folders) or name in self._bound):
            raise refusal


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _octal(path: str, label: bytes) -> int:
    with open(path, "rb") as file:
        return next(int(line.split()[1], 8) for line in file if line.startswith(label))
