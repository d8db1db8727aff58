"""A commit as a task folder whose tests have not been run yet."""

from __future__ import annotations

import re
import shlex
from pathlib import Path, PurePosixPath

import attrs
import msgspec

from dshconf.experiments.mining.events import Dropped
from dshconf.experiments.mining.history import Commit, GitHistory
from dshconf.experiments.mining.layout import Dependencies
from dshconf.experiments.mining.settings import MineSettings
from dshconf.experiments.mining.store import Tables, write_settings
from dshconf.experiments.tasks.task import SOLUTION_PATCH, TEST_PATCH, NamedTests
from dshconf.util.text import render

_MERGED = 100  # commits, beyond which a merge is no single change
_LARGEST_TESTS = 50 << 20  # bytes of their patch


@attrs.frozen
class Draft:
    """A task folder in a scratch place, and what the proof needs to know of it."""

    name: str
    folder: Path
    tables: Tables
    tests: NamedTests  # with the user's command as it was given
    own: str  # a regular expression for the names of tests that the solution's files may hold
    ending: str  # a command after which each changed test script prints a line at its end


def unfit(settings: MineSettings, history: GitHistory, commit: Commit) -> str:
    """Why the names of its files rule a commit out, or nothing."""
    if not commit.parents:
        return "the shallow clone lacks its parent" if commit.id in history.edge else "it is the first commit"
    if not commit.changes and history.prefix:
        return f"it changes nothing in {history.prefix}"
    kinds = [settings.layout.kind(change.path) for change in commit.changes]
    if "test" not in kinds or "code" not in kinds:
        return "it changes no code" if "test" in kinds else "it changes no test"
    if any(change.is_submodule and kind != "test" for change, kind in zip(commit.changes, kinds, strict=True)):
        return "it changes a submodule"
    return ""


def message_of(settings: MineSettings, history: GitHistory, commit: Commit) -> str:
    """A merge stands for its branch where code and tests came in separate commits, and takes their messages."""
    merged = (
        history.commits(*commit.parents[1:], f"^{commit.parents[0]}", most=_MERGED + 1) if commit.parents[1:] else []
    )
    is_large, merged = len(merged) > _MERGED, [each for each in merged if len(each.parents) < 2]
    if is_large or not all(unfit(settings, history, each) for each in merged):
        raise Dropped("it is a merge whose own commits are tried")
    messages = [re.sub(r"\AMerge .*", "", commit.message).strip(), *(each.message for each in reversed(merged))]
    return "\n\n".join(dict.fromkeys(filter(None, messages))) if merged else commit.message


def draft(settings: MineSettings, history: GitHistory, needs: Dependencies, commit: Commit, folder: Path) -> Draft:
    if not (message := message_of(settings, history, commit)):
        raise Dropped("it has no message")
    old, new, layout = history.tree(commit.parents[0]), history.tree(commit.id), settings.layout
    kinds = {change.path: layout.kind(change.path) for change in commit.changes}
    code = [path for path, kind in kinds.items() if kind in ("code", "docs")]
    # The runner's settings go with the tests, so that an agent's changes to them are always undone.
    tests = history.patch(old, new, [path for path, kind in kinds.items() if kind in ("test", "runner")])
    solution = history.patch(old, new, code)
    if len(solution) > settings.max_change or len(tests) > _LARGEST_TESTS:
        raise Dropped("it is too large", f"{len(solution):,} bytes of change, and {len(tests):,} of tests")
    paths, verify = history.paths(new), settings.command
    modules, words = layout.modules(paths), {word.removeprefix("./") for word in re.findall(r"[\w./-]+", verify)}
    named = NamedTests(command=verify, restore=(*layout.tests, *(f"/{path}" for path in paths if path in words)))
    tables: Tables = {
        "metadata": {"commit": commit.id, "date": str(commit.date), "instruction": "commit message"},
        "workspace": {
            "repository": str(history.folder),
            "commit": history.start(old),
            "setup": settings.setup or needs.links(verify, paths),
            "hidden": [*map(str, [*history.places, *needs.copies(modules)])],
            "installed": [*map(str, needs.installed)],
        },
        "environment": {"env": needs.env(modules), "build_timeout_sec": settings.setup_seconds},
        "verifier": {"timeout_sec": settings.verifier_seconds},
        "tests": msgspec.to_builtins(named),
    }
    instruction = render(settings.instruction, message=message).strip()
    for name, data in {
        "instruction.md": f"{instruction}\n".encode(),
        TEST_PATCH: tests,
        SOLUTION_PATCH: solution,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    write_settings(folder, tables)
    changed = [path for path in paths if kinds.get(path) == "test"]
    ending = "; ".join(
        f"printf '\\n%s\\n' {shlex.quote(line)} >> {shlex.quote(path)}"
        for path in changed
        if (line := settings.last_lines.get(PurePosixPath(path).suffix.lstrip(".")))
    )
    slug = "-".join(re.findall("[a-z0-9]+", message.partition("\n")[0].lower())[:5])[:40]
    return Draft(
        f"{commit.date}-{commit.id[:8]}-{slug}".rstrip("-"), folder, tables, named, _own(code, solution), ending
    )


def _own(paths: list[str], solution: bytes) -> str:
    """Pytest names a doctest after its file, and Rust's unit tests stand beside the code."""
    files = [rf"^{re.escape('.'.join(PurePosixPath(path).with_suffix('').parts))}\." for path in paths]
    functions = re.findall(rb"^\+\s*(?:async )?fn (\w+)\(\)", solution, re.MULTILINE)
    return "|".join([*files, *(f"::{name.decode()}$" for name in functions)])
