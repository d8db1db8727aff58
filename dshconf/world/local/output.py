"""Reads what a program on a local terminal prints."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Callable

_USUAL, _WIDE = 1 << 16, 1 << 20  # bytes in a pipe. A user may have only a few wide ones, so one is wide only in use
_PIECE = 1 << 17  # bytes taken from a pipe at once; larger pieces only take more memory
_PTY_CHUNK, _PTY_READS = 4096, 128  # the most that a PTY gives at once, and the reads before other tasks get a turn
_DRIP, _EAGER_DRIPS, _PAUSE = 1024, 64, 0.001  # after that many small reads, let output gather between them


class OutputReader:
    """Passes on what arrives at a PTY and at a pipe, in few and large pieces when there is much."""

    def __init__(self, pty: int, pipe: int, on_output: Callable[[bytes], None]) -> None:
        self._loop, self._on_output = asyncio.get_running_loop(), on_output
        self._pty, self._pipe, self._open = pty, pipe, {pty, pipe}
        self._capacity, self._drips = _USUAL, 0
        for fd in self._open:
            os.set_blocking(fd, False)
        self._listen()

    def expect_little(self) -> None:
        """Go back to delivering each piece at once, as for a new command."""
        self._drips = 0
        if self._capacity != _USUAL:
            self._resize(_USUAL)

    def read(self) -> None:
        """What was printed to the PTY before the pipe's last byte is never delivered after it."""
        size = 0
        for _ in range(_WIDE // _PIECE):
            piped = self._take(self._pipe, _PIECE)
            shown: list[bytes] = []
            while len(shown) < _PTY_READS and (chunk := self._take(self._pty, _PTY_CHUNK)):
                shown.append(chunk)
            if len(piped) >= _USUAL // 2 and self._capacity == _USUAL:
                self._resize(_WIDE)
            if data := b"".join([*shown, piped]) if shown else piped:
                size += len(data)
                self._on_output(data)
            if len(piped) < _PIECE:
                break
        if size < (_DRIP if self._capacity == _USUAL else _WIDE // 4):
            self._drips += 1
            if self._drips > _EAGER_DRIPS:
                self._stop_listening()
                self._loop.call_later(_PAUSE, self._listen)

    def close(self) -> None:
        self._stop_listening()
        self._open.clear()

    def _take(self, fd: int, size: int) -> bytes:
        if fd not in self._open:
            return b""
        try:
            if data := os.read(fd, size):
                return data
        except BlockingIOError:
            return b""
        except OSError:
            pass
        self._open.remove(fd)  # nothing holds the other side any more
        self._loop.remove_reader(fd)
        return b""

    def _resize(self, capacity: int) -> None:
        if self._pipe in self._open and hasattr(fcntl, "F_SETPIPE_SZ"):
            with contextlib.suppress(OSError):
                self._capacity = fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, capacity)

    def _listen(self) -> None:
        for fd in self._open:
            self._loop.add_reader(fd, self.read)

    def _stop_listening(self) -> None:
        for fd in self._open:
            self._loop.remove_reader(fd)
