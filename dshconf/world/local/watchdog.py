"""A script that stays with a command after the harness is gone. It imports nothing of ours.

`watchdog.py FD PROGRAM...` runs a program and, when it ends or the pipe FD closes, kills all that it left behind.
`watchdog.py FD` waits for FD to close and then drains its standard input, so that survivors can still print.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum, which doubles the start-up time
import _thread
import os
import sys

_SET_CHILD_SUBREAPER = 36


def descendants(pid: int) -> list[int]:
    """Parents before their children."""
    words = []
    if sys.platform == "linux":
        try:
            for task in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{task}/children") as file:
                    words += file.read().split()
        except OSError:
            pass
    else:
        with os.popen(f"exec pgrep -P {pid}") as output:
            words = output.read().split()
    return [found for child in map(int, words) for found in (child, *descendants(child))]


def kill(pids: list[int]) -> None:
    for pid in pids:
        try:
            os.kill(pid, signal.SIGKILL)
        except OSError:
            continue


def _kill_on_close(lifeline: int) -> None:
    os.read(lifeline, 1)
    kill(descendants(os.getpid()))


def _guard(lifeline: int, argv: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    os.set_inheritable(lifeline, False)
    shielded = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)
    for number in shielded:
        signal.signal(number, signal.SIG_IGN)
    try:
        child = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=shielded)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    _thread.start_new_thread(_kill_on_close, (lifeline,))
    while (ended := os.wait())[0] != child:
        pass
    try:
        while True:
            kill(descendants(os.getpid()))
            os.wait()
    except ChildProcessError:
        status = os.waitstatus_to_exitcode(ended[1])
        return status if status >= 0 else 128 - status


def _drain(lifeline: int) -> int:
    if os.fork():
        return 0
    os.read(lifeline, 1)
    os.set_blocking(0, True)
    try:
        while os.read(0, 65536):
            pass
    except OSError:
        pass
    return 0


if __name__ == "__main__":
    os._exit(_guard(int(sys.argv[1]), sys.argv[2:]) if sys.argv[2:] else _drain(int(sys.argv[1])))
