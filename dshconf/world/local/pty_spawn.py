"""Starts a program on a new PTY. It imports nothing of ours, so a small process can run it for a large one.

`pty_spawn.py FOLDER` is that process, with ptyprocess in FOLDER. A request is a list of descriptors on its standard
input: a socket for the arguments and the answer, a pipe for the exit status, and then those of the program.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import termios
import tty

SIZE = (40, 160)
LONGEST_ANSWER = 1000  # bytes
_LIFELINE = 4  # its place in a watchdog's command


def spawn(argv: list[str], cwd: str, env: dict[str, str], fds: list[int]) -> tuple[int, int]:
    """The pid and the PTY. `fds` are its standard input and output, and for a watchdog the lifeline."""
    from ptyprocess import PtyProcess

    def prepare() -> None:
        os.chdir(cwd)  # if ptyprocess failed to, its child would carry on as a second harness
        _make_raw(0)
        os.dup2(fds[0], 0)
        os.dup2(fds[1], 1)
        for place, fd in enumerate(fds):
            os.set_inheritable(fd, place > 1)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    if fds[2:]:
        argv = [*argv[:_LIFELINE], str(fds[2]), *argv[_LIFELINE + 1 :]]
    child = PtyProcess.spawn(argv, None, env, False, prepare, SIZE, pass_fds=fds)
    child.delayafterclose, child.terminated = 0, True  # the caller waits for it
    with contextlib.closing(child):
        return child.pid, os.dup(child.fd)


def exit_status(waited: int) -> int:
    status = os.waitstatus_to_exitcode(waited)
    return status if status >= 0 else 128 - status


def _make_raw(fd: int) -> None:
    """No translation of output, and a read of /dev/tty ends at once, as nobody is there to type."""
    tty.setraw(fd)
    mode = termios.tcgetattr(fd)
    mode[tty.CC][termios.VMIN] = 0
    termios.tcsetattr(fd, termios.TCSANOW, mode)


def _answer(caller: socket.socket, fds: list[int]) -> int:
    """The pid, or 0 after telling the caller why there is none."""
    try:
        with caller.makefile("rb") as file:
            argv, cwd, env = json.loads(file.read())
        pid, pty = spawn(argv, cwd, env, fds)
        with open(pty, "rb", 0):
            socket.send_fds(caller, [b"%d" % pid], [pty])
        return pid
    except Exception as error:  # ptyprocess raises no narrower kind
        with contextlib.suppress(OSError):
            caller.send(str(error).encode(errors="replace")[:LONGEST_ANSWER])
        return 0
    finally:
        caller.close()
        for fd in fds:
            os.close(fd)


def _serve(requests: socket.socket) -> None:
    status_pipes: dict[int, int] = {}
    woken, waking = socket.socketpair()
    waking.setblocking(False)
    signal.set_wakeup_fd(waking.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if woken in select.select([requests, woken], [], [])[0]:
            woken.recv(4096)
            while status_pipes and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if pipe := status_pipes.pop(ended[0], None):
                    with contextlib.suppress(OSError), open(pipe, "wb", 0) as file:
                        file.write(bytes([exit_status(ended[1])]))
        elif not (fds := socket.recv_fds(requests, 1, 5)[1]):
            return
        elif pid := _answer(socket.socket(fileno=fds[0]), fds[2:]):
            status_pipes[pid] = fds[1]
        else:
            os.close(fds[1])


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    _serve(socket.socket(fileno=0))
