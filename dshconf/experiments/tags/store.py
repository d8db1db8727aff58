"""A sweep's `tags` folder. A log is read once, and again only for a tagger that is new or has changed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from dshconf.compose.composer import HydraComposer
from dshconf.experiments import results
from dshconf.experiments.results import Trial
from dshconf.experiments.tags.base import UNKNOWN, Tag, Tagger
from dshconf.experiments.tags.trial_log import TrialLog
from dshconf.util.errors import MALFORMED, ConfigError, Failure
from dshconf.util.settings import plain
from dshconf.util.stored import read_stored
from dshconf.util.text import sendable

FOLDER = "tags"

Taggers = Mapping[str, Tagger]
Tags = Mapping[str, Tag]

_LINE = msgspec.json.Decoder(Tag)


@functools.cache
def default_taggers() -> Taggers:
    composer = HydraComposer()
    return checked(composer.build(composer.compose(["report", "--no-home-patch"]), "app").taggers)


def checked(rows: Mapping[str, Any]) -> dict[str, Tagger]:
    """The rows of `app.taggers` that are on."""
    rows = plain(rows)
    for name, row in rows.items():
        if row is not None and not (isinstance(row, Tagger) and name.isidentifier()):
            raise ConfigError(f"app.taggers.{name} needs a plain name, and a _target_ that subclasses dshconf.Tagger")
    return {name: row for name, row in rows.items() if row is not None}


def tags_of(tags: Tags, trial: Trial) -> dict[str, int]:
    """The tags that a trial has, each with its step."""
    steps = {name: tag.steps_of([trial])[0] for name, tag in tags.items()}
    return {name: step for name, step in steps.items() if step is not None and step != UNKNOWN}


def tag_trials(out: Path, trials: Collection[Trial], taggers: Taggers | None = None) -> dict[str, Tag]:
    """Tag those that lack it. Also returns the stored tags of scans, and of the user's taggers of earlier commands."""
    taggers = default_taggers() if taggers is None else taggers
    stored = {path.stem: read_tag(path) for path in sorted((out / FOLDER).glob("*.jsonl"))}
    taggers = {name: tagger for name, tagger in taggers.items() if not stored.get(name, Tag()).question}
    tags, changed = {}, set()
    for name, tagger in taggers.items():
        title = tagger.title or name.replace("_", " ")
        new = Tag(title=title, digest=_digest(tagger), only_failed=tagger.only_failed)
        tags[name] = old if (old := stored.get(name)) and old.digest == new.digest else new
    sessions = {trial.session for trial in trials}
    untagged = set[str]().union(*(sessions.difference(tag.steps) for tag in tags.values()))
    for trial in (trial for trial in trials if trial.session in untagged):
        missing = [name for name, tag in tags.items() if trial.session not in tag.steps and not tag.problem]
        if missing and (log := readable_log(out, trial)):
            changed.update(missing)
            for name in missing:
                _apply(taggers[name], log, tags[name])
    with contextlib.suppress(OSError):  # a read-only sweep is tagged anew each time
        for name in changed:
            write_tag(tag_path(out, name), msgspec.structs.replace(tags[name], problem=""))
    others = {name: tag for name, tag in stored.items() if name not in tags and tag.steps}
    return tags | {name: tag for name, tag in others.items() if tag.question or name not in default_taggers()}


def readable_log(out: Path, trial: Trial) -> TrialLog | None:
    """None also after an infrastructure error, which says nothing about the agent."""
    if trial.session and trial.status != "error":
        with contextlib.suppress(Failure, OSError, ValueError):
            return None if (log := TrialLog.read(out, trial)).is_empty else log
    return None


def tag_path(out: Path, name: str) -> Path:
    return out / FOLDER / f"{name}.jsonl"


def read_tag(path: Path) -> Tag:
    """The first line says what the tag is, and each line adds trials. A damaged line's trials count as untagged."""
    lines = []
    with contextlib.suppress(OSError):
        for line in read_stored(path).splitlines():
            with contextlib.suppress(*MALFORMED):
                lines.append(_LINE.decode(line))
    tag, *rest = lines or [Tag()]
    for more in rest:
        extend(tag, more)
    return tag


def extend(tag: Tag, more: Tag) -> None:
    tag.steps |= more.steps
    tag.reasons |= more.reasons
    tag.cost += more.cost


def write_tag(path: Path, tag: Tag) -> None:
    results.replace_file(path, msgspec.json.encode(tag) + b"\n")


def _apply(tagger: Tagger, log: TrialLog, tag: Tag) -> None:
    """A tagger's fault never costs a sweep its report."""
    try:
        if (step := tagger.find(log)) is not None and (type(step) is not int or step < UNKNOWN):
            raise TypeError(f"find must return a step or None, not {step!r:.60}")
        tag.steps[log.trial.session] = step
    except Exception as error:
        tag.problem = sendable(f"{type(error).__name__}: {error}")


def _digest(tagger: Tagger) -> str:
    """Of its settings and its code."""
    files = (getattr(sys.modules.get(kind.__module__), "__file__", None) for kind in (type(tagger), TrialLog))
    code = b"".join(Path(file).read_bytes() for file in files if file)
    return hashlib.sha256(repr((type(tagger).__name__, vars(tagger))).encode() + code).hexdigest()[:16]
