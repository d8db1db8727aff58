"""A sweep's folder. `docs/reports.md` describes the format."""

from __future__ import annotations

import codecs
import fcntl
import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

from dshconf.session.codec import no_collection
from dshconf.session.events import Usage
from dshconf.util.errors import MALFORMED, ConfigError, Failure
from dshconf.util.home import owner_only, write_private
from dshconf.util.stored import read_stored

FORMAT = 1
MANIFEST = "sweep.json"
JOURNAL = "tune.json"  # in its place, where the folder is that of `dshconf tune`
RESULTS = "results.jsonl"
SESSIONS = "sessions"
VERIFIER = "verifier"
DIFFS = "diffs"
NOTES = "notes"
SETTINGS = "settings"
SPENT = "spent.txt"  # a line for each payment, also of attempts that left no row

PENDING = "pending"  # the `scoring` of a row that still waits for a scorer
DEFAULT = "_default_"  # the swept value that leaves its key as it is
_LARGEST_RESULTS = 2 << 30  # bytes
_LONGEST_VALUE = 60  # characters of a swept value that a name shows

# How the agent's turn ended, or "error" if the infrastructure failed, which says nothing about the agent.
Status = Literal["completed", "failed", "limit", "interrupted", "error"]


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """A row of results.jsonl."""

    variant: str
    task: str
    trial: int  # from 1
    status: Status
    reward: float | None = None  # None for an error, and for a task with no verifier
    session: str = ""  # empty if no session began
    steps: int = 0
    usage: Usage = Usage()  # tokens; `cached` counts the cache hits
    cost: float | None = None  # US dollars; None where the model has no prices
    seconds: float = 0.0  # of the agent
    elapsed: float = 0.0  # seconds in all, with the setup, the tests and earlier attempts
    tool_errors: int = 0
    fingerprint: dict[str, Any] = {}  # the fields of the session's fingerprint event
    error: str = ""
    attempts: int = 1
    metrics: dict[str, float] = {}  # every score other than the reward, by name
    flagged: list[str] = []  # the test and runner files that its diff touches
    omitted: list[str] = []  # the changes that its diff does not hold
    unpriced: int = 0  # the requests that `cost` leaves out
    passes_untouched: bool = False  # the task's verifier passes with no change at all
    verified: dict[str, float] = {}  # what the task's tests gave, where other scorers had a say
    full_reward: float = 1.0  # what a pass earns
    scoring: str = ""  # a hash of the scorers' settings; empty where the task's tests alone score

    @property
    def key(self) -> tuple[str, str, int]:
        return self.variant, self.task, self.trial

    @property
    def passed(self) -> bool:
        return self.status != "error" and self.reward is not None and self.reward >= self.full_reward


class Variant(msgspec.Struct, frozen=True, kw_only=True):
    """One combination of swept values."""

    name: str
    values: dict[str, str] = {}  # each swept key's value, as the command line spells it
    config: str = ""  # a hash
    request: str = ""  # the first request; `request_text` writes it so that it diffs well
    label: str = ""
    defaults: str = ""  # a hash of the built-in settings that it was composed with; empty from release 0.1
    from_files: list[str] = []  # the settings that the user's patches and config folders decided

    @property
    def short_name(self) -> str:
        return " ".join(f"{key}={shortened(value)}" for key, value in self.values.items()) or self.name

    @property
    def title(self) -> str:
        return self.label or self.short_name


class Drop(msgspec.Struct, frozen=True, kw_only=True):
    """When an adaptive sweep stopped giving a variant trials."""

    after: int  # of its trials
    leader: str  # the variant that was ahead then
    behind: float  # by how much reward
    chances: int  # what a p-value of it is multiplied by, for the rounds in which it could have been dropped


class Adaptive(msgspec.Struct, frozen=True, kw_only=True):
    """The decisions of an adaptive sweep."""

    plan: str  # a hash of the variants, tasks, trials and rule that they hold for
    decided: int = 0  # up to which trial of each variant
    dropped: dict[str, Drop] = {}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """sweep.json: what the sweep is to run."""

    version: int = FORMAT
    command: list[str] = []  # the words after `dshconf`
    folder: str = ""  # in which the command ran
    tasks: dict[str, str] = {}  # each task's content hash
    starts: dict[str, str] = {}  # and that of its instruction and starting files alone
    trials: int = 1  # of each variant on each task
    variants: list[Variant] = []  # the baseline first; a sweeper may add more as it goes
    model_labelled: list[str] = []  # the metrics that a model gave, and "reward" if it is one of them
    adaptive: Adaptive | None = None
    model_written: list[str] = []  # the tasks whose instruction a model wrote


def shortened(value: str) -> str:
    """A swept value that fits in a table. A long one ends in a hash, which tells it from others that start alike."""
    if value == DEFAULT:
        return "(default)"
    if len(value) <= _LONGEST_VALUE and "\n" not in value:
        return value
    return f"{' '.join(value.split())[:32]}…{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:6]}"


def spelled(setting: Any) -> str:
    return setting if isinstance(setting, str) else msgspec.json.encode(setting).decode()


def request_text(body: bytes) -> str:
    """A request's JSON body as an outline, in which a prompt keeps its lines."""
    return "\n".join(_outline(msgspec.json.decode(body), ""))


def _outline(node: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    for label, child in ((f"{k}:", v) for k, v in node.items()) if isinstance(node, dict) else (("-", v) for v in node):
        if isinstance(child, dict | list) and child:
            yield indent + label
            yield from _outline(child, indent + "  ")
        elif isinstance(child, str) and (" " in child or "\n" in child):
            yield f"{indent}{label} |"
            yield from (f"{indent}  {line}" for line in child.split("\n"))
        else:
            yield f"{indent}{label} {msgspec.json.encode(child).decode()}"


def session_path(out: Path, session: str) -> Path:
    return out / SESSIONS / f"{Path(session).name}.jsonl"


def verifier_path(out: Path, session: str) -> Path:
    """What the verifier printed after that session."""
    return out / VERIFIER / f"{Path(session).name}.txt"


def diff_path(out: Path, session: str) -> Path:
    """What the agent changed in that session, as a git patch."""
    return out / DIFFS / f"{Path(session).name}.patch"


def notes_path(out: Path, session: str) -> Path:
    """The reasons that the scorers gave for that session's scores."""
    return out / NOTES / f"{Path(session).name}.txt"


def settings_path(out: Path, digest: str) -> Path:
    return out / SETTINGS / f"{Path(digest).name}.json"


def read_settings(out: Path, digest: str) -> dict[str, Any] | None:
    """What a variant was built from, by dotted key."""
    try:
        return msgspec.json.decode(settings_path(out, digest).read_bytes(), type=dict[str, Any])
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def replace_file(path: Path, data: bytes) -> None:
    """Write an owner-only file in one step, so that a reader or a crash finds the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, data, sync=True)


def check_out(out: Path) -> None:
    """Refuse a folder in which a report would replace the user's own files."""
    table = out / "results.csv"
    if any((out / name).exists() for name in (MANIFEST, JOURNAL)):
        return
    if table.is_file():
        with table.open("rb") as file:
            if file.read(32).startswith(b"variant,task,trial,status,"):  # an earlier report
                return
    for path in (table, out / "report.html"):
        if path.exists():
            raise ConfigError(f"out={out} holds a {path.name} that the report would replace; name another folder")


def write_manifest(out: Path, manifest: Manifest) -> None:
    replace_file(out / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def read_manifest(out: Path) -> Manifest:
    path = out / MANIFEST
    if not path.is_file() and (out / JOURNAL).exists():
        raise ConfigError(f"{out} is the folder of a tune; give one of its sweeps, {out}/held-out or {out}/search")
    if not path.is_file():
        raise ConfigError(f"{out} is not a sweep's out= folder: it has no {MANIFEST}")
    try:
        fields = msgspec.json.decode(read_stored(path), type=dict[str, Any])
        if isinstance(version := fields.get("version"), int) and version > FORMAT:
            raise Failure(f"{path} has sweep format {version}; upgrade dshconf to open it")
        return msgspec.convert(fields, Manifest)
    except MALFORMED as error:
        raise Failure(f"{path} is damaged: {error}") from error


def read_spent(out: Path) -> float:
    path = out / SPENT
    try:
        return math.fsum(map(float, read_stored(path).split())) if path.exists() else 0.0
    except MALFORMED as error:
        raise Failure(f"{path} is damaged: {error}") from error


def append_trial(out: Path, trial: Trial) -> None:
    """Store a row so that it outlives a power cut. Several processes may append at once."""
    out.mkdir(parents=True, exist_ok=True)
    with open(out / RESULTS, "a+b", opener=owner_only) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        _end_last_line(file)
        file.write(msgspec.json.encode(trial) + b"\n")
        file.flush()
        getattr(os, "fdatasync", os.fsync)(file.fileno())


def write_trials(out: Path, trials: Iterable[Trial]) -> None:
    """Replace all the rows. Nothing may be appending."""
    replace_file(out / RESULTS, msgspec.json.Encoder().encode_lines(trials))


def read_rows(path: Path) -> bytes:
    """A file that grows with each trial, and is not there before the first."""
    return read_stored(path, _LARGEST_RESULTS) if path.exists() else b""


def read_trials(out: Path) -> list[Trial]:
    """The last row of each variant, task and trial. A last line that a crash cut short is left out."""
    path = out / RESULTS
    return list(parse_trials(read_rows(path), path).values())


@no_collection()
def parse_trials(data: bytes, path: Path, start: int = 0) -> dict[tuple[str, str, int], Trial]:
    """The same by key, for the lines of the file's `data` from the byte `start` on."""
    lines, found = data[start:].split(b"\n"), {}
    for number, line in enumerate(lines, 1):
        try:
            if trial := _parse(line):
                found[trial.key] = trial
        except MALFORMED as error:
            if number < len(lines):
                number += data.count(b"\n", 0, start)
                raise Failure(f"{path} is damaged at line {number}: {error}") from error
    return found


_ROW = msgspec.json.Decoder(Trial)


def _parse(line: bytes) -> Trial | None:
    line = line.removeprefix(codecs.BOM_UTF8).strip()
    return _ROW.decode(line) if line else None


def _end_last_line(file: BinaryIO) -> None:
    """Drop a torn last line, and end a whole one that an editor left open."""
    size = file.seek(0, os.SEEK_END)
    if size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n":
        return
    file.seek(0)
    last = file.read().rpartition(b"\n")[2]
    try:
        _parse(last)
        file.write(b"\n")
    except MALFORMED:
        file.truncate(size - len(last))
