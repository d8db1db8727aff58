"""A `dshconf` command as a child of the server."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import attrs
import msgspec

from dshconf.experiments.results import replace_file
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.session import store
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home, private_folder
from dshconf.util.text import last_line

_DSHCONF = (sys.executable, "-P", "-m", "dshconf")
_NOTING_STATUS = 'trap : INT; "$@"; echo $? >"$0"'  # the shell outlasts a Ctrl-C, and the server may not
_RECORDS = "experiments"
_TAIL = 8000  # bytes of output
_ERROR = "dshconf: "


class Record(msgspec.Struct, frozen=True):
    """How a process was started."""

    args: list[str]  # without their secrets
    folder: str
    pid: int
    time: float


@attrs.frozen
class Process:
    """The last command that a page started on an `out` folder. It outlives the server, so its state is on disk.

    That state is in `$DSHCONF_HOME`, since it says what to signal and to run again, and an agent may write to `out`.
    """

    out: Path

    def _file(self, ending: str) -> Path:
        return home() / _RECORDS / f"{hashlib.sha256(os.fsencode(self.out)).hexdigest()[:16]}.{ending}"

    @property
    def record(self) -> Record | None:
        try:
            return msgspec.json.decode(self._file("json").read_bytes(), type=Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    @property
    def is_running(self) -> bool:
        return is_locked(self._file("txt"))

    @property
    def is_stopping(self) -> bool:
        return self._file("stop").exists()

    @property
    def ending(self) -> tuple[int, float] | None:
        """Its exit status, and when it ended."""
        try:
            return int((path := self._file("status")).read_text()), path.stat().st_mtime
        except (FileNotFoundError, ValueError):
            return None

    @property
    def output(self) -> str:
        try:
            with self._file("txt").open("rb") as file:
                skipped = file.seek(max(os.fstat(file.fileno()).st_size - _TAIL, 0))
                text = file.read(_TAIL).decode(errors="replace")
        except FileNotFoundError:
            return ""
        return text.partition("\n")[2] if skipped else text

    def start(self, args: Sequence[str], folder: str) -> None:
        """Its output file stays locked for as long as it holds that open."""
        private_folder(_RECORDS)
        with open(self._file("txt"), "ab") as output:
            try:
                store.lock(output.fileno(), self.out)
            except store.InUse:
                raise ConfigError(f"out: an experiment is running in {self.out}") from None
            output.truncate(0)
            self.forget("status", "stop")
            child = subprocess.Popen(
                ["/bin/sh", "-c", _NOTING_STATUS, self._file("status"), *_DSHCONF, *args],
                cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
            )  # fmt: skip
        threading.Thread(target=child.wait, daemon=True).start()
        record = Record(without_secrets(args), folder, child.pid, time.time())
        replace_file(self._file("json"), msgspec.json.encode(record))

    def stop(self) -> None:
        """As Ctrl-C in its terminal would."""
        if (record := self.record) and self.is_running:
            self._file("stop").touch()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(record.pid, signal.SIGINT)

    def forget(self, *endings: str) -> None:
        for ending in endings or ("json", "txt", "status", "stop"):
            self._file(ending).unlink(missing_ok=True)


def is_locked(path: Path) -> bool:
    """Whether a process holds this file or folder."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def error_in(output: str) -> str:
    """Why a command failed, by what it printed last."""
    _, found, error = f"\n{output}".rpartition(f"\n{_ERROR}")
    return error.strip() if found else last_line(output) or "it ended without a word"


async def output_of(args: Sequence[str], seconds: float) -> bytes:
    """Run a short command to its end."""
    child = await asyncio.create_subprocess_exec(
        *_DSHCONF, *args, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        output, errors = await asyncio.wait_for(child.communicate(), seconds)
    except TimeoutError:
        raise Failure(f"`dshconf {args[0]}` took over {seconds:g} seconds; run it in a terminal") from None
    finally:
        if child.returncode is None:
            child.terminate()
    if child.returncode:
        raise Failure(error_in(errors.decode(errors="replace")))
    return output
