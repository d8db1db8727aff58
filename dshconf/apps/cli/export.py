"""`dshconf export`: a session as one document, or a sweep's trials as JSONL, on stdout or in the file `out=`."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import attrs
import msgspec

from dshconf.apps.base import Launch
from dshconf.experiments import export, results
from dshconf.experiments.export import Json
from dshconf.session import codec, store
from dshconf.session.events import Event
from dshconf.transcript import atif, html, markdown
from dshconf.transcript.view import Subagents
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.home import home, owner_only, private_folder, write_private
from dshconf.util.text import printable_json, user_path


class Format(Protocol):
    """A row under `formats`. One that can hold a sweep's trials also has `records(path, trial)`."""

    def render(self, path: Path) -> str:
        """The document for the log at this path."""


class Markdown:
    """A transcript to read or paste."""

    def render(self, path: Path) -> str:
        return markdown.document(codec.read(path), _subagents(path))


class Html:
    """A transcript as one page that loads nothing."""

    def render(self, path: Path) -> str:
        return html.page(codec.read(path), _subagents(path))


class Atif:
    """Harbor's trajectory format, with the subagents' sessions inside."""

    def render(self, path: Path) -> str:
        lines = msgspec.json.format(msgspec.json.encode(self._trajectory(path)))
        return printable_json(lines) + "\n"

    def records(self, path: Path, trial: Json) -> Iterable[Json]:
        trajectory = self._trajectory(path)
        return [trajectory | {"extra": trajectory.get("extra", {}) | trial}]

    def _trajectory(self, path: Path) -> Json:
        return atif.trajectory(codec.read(path), _subagents(path))


class Messages:
    """Chat messages with their tools, as JSONL."""

    def render(self, path: Path) -> str:
        return "".join(map(_line, self.records(path, {})))

    def records(self, path: Path, trial: Json) -> Iterable[Json]:
        return [conversation | trial for conversation in export.conversations(codec.read(path))]


@attrs.frozen
class Export:
    """The export command."""

    format: str | None
    default: str
    extensions: dict[str, str]
    formats: dict[str, Format]
    passing: bool = False

    def run(self, launch: Launch) -> int:
        (reference,) = launch.operands("ID")
        out = user_path(launch.config["out"]) if launch.config["out"] else None
        is_sweep = os.path.isfile(user_path(reference) / results.MANIFEST)
        by_extension = self.extensions.get(out.suffix[1:].lower() if out else "", self.default)
        name = self.format or ("messages" if is_sweep else by_extension)
        if not (chosen := self.formats.get(name)):
            raise ConfigError(f"format cannot be {name!r}; {nearest(name, self.formats)}")
        if is_sweep:
            if not hasattr(chosen, "records"):
                fit = " or ".join(name for name, each in self.formats.items() if hasattr(each, "records"))
                raise ConfigError(f"format cannot be {name!r} for a sweep; it is {fit}")
            parts = self._trials(user_path(reference), chosen)
        elif self.passing:
            raise ConfigError("passing=true picks among the trials of a sweep's folder")
        else:
            parts = iter([chosen.render(store.find(reference, launch.config["workspace"], launch.config["worktree"]))])
        if out:
            _save(out, parts)
        else:
            sys.stdout.buffer.writelines(part.encode() for part in parts)
        return 0

    def _trials(self, sweep: Path, chosen: Any) -> Iterator[str]:
        """One log is read at a time. One that cannot be is reported after all the others."""
        manifest, problems = results.read_manifest(sweep), []
        trials = [trial for trial in results.read_trials(sweep) if trial.session and (trial.passed or not self.passing)]
        if not trials:
            raise Failure(f"{sweep} has no {'passing ' * self.passing}trial to export")
        for trial in trials:
            try:
                records = chosen.records(results.session_path(sweep, trial.session), export.about(trial, manifest))
            except (Failure, OSError) as error:
                problems.append(error)
            else:
                yield from map(_line, records)
        if problems:
            raise Failure(f"{len(problems):,} of {len(trials):,} trials were left out; the first: {problems[0]}")


def _subagents(path: Path) -> Subagents:
    """Reads the logs beside this one. Each is given once, so no log can make a document endless."""
    given = {path.stem}

    def read(session: str) -> list[Event] | None:
        if session in given or not session.isalnum() or not (child := path.parent / f"{session}.jsonl").is_file():
            return None
        given.add(session)
        return codec.read(child)

    return read


def _line(record: Json) -> str:
    return printable_json(msgspec.json.encode(record)) + "\n"


def _save(out: Path, parts: Iterator[str]) -> None:
    """Only an export that nobody has changed is replaced. The state folder holds the digest of each, by its path."""
    receipt = home() / "exports" / hashlib.sha256(os.fsencode(out.resolve())).hexdigest()
    if out.is_file() and out.stat().st_size and not (receipt.is_file() and receipt.read_bytes() == _digest(out)):
        raise ConfigError(f"out={out} exists, and an export never replaces other data; delete it or name another file")
    first = next(parts)  # a refusal leaves an older export as it is
    with open(out, "w", encoding="utf-8", opener=owner_only) as file:
        if not out.is_file():  # a device or a pipe
            return file.writelines(itertools.chain([first], parts))
        os.fchmod(file.fileno(), 0o600)  # an older export may have been readable
        try:
            file.writelines(itertools.chain([first], parts))
        finally:
            file.flush()
            with contextlib.suppress(OSError):  # the export is whole without it
                write_private(private_folder("exports") / receipt.name, _digest(out))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
