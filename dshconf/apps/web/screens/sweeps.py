"""Following experiments: their list, their progress, their reports and their trials' sessions."""

from __future__ import annotations

import asyncio
import itertools
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import FileResponse, Response

from dshconf.apps.web.drawing import draw
from dshconf.apps.web.experiments import catalog
from dshconf.apps.web.experiments.board import SweepState, outcome_of
from dshconf.apps.web.experiments.experiment import PHASES, REPORT, Experiment
from dshconf.apps.web.experiments.process import output_of
from dshconf.apps.web.manager import SessionManager
from dshconf.experiments import results
from dshconf.util.errors import ConfigError
from dshconf.util.text import sendable, user_path

_TASKS = 100  # in a page of the grid
_SESSIONS = 300
_REPORT_SECONDS = 600
_REPORTS = (REPORT, *(f"{phase}/{REPORT}" for phase in PHASES))
# The file may lie where an agent can write, so it gets an origin of its own and no network.
_CONFINED = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'self'; base-uri 'none'"
)


class Named(msgspec.Struct):
    """A request about one experiment."""

    name: str = ""


class View(Named):
    """Which of an experiment's tasks a page shows."""

    q: str = ""  # a part of their names
    page: int = 0


class Signed(Named):
    """The address of a report."""

    signature: str = ""
    file: str = ""


class Entry(Named):
    """The form that adds an experiment by its folder, or edits an added one."""

    folder: str = ""
    title: str = ""


async def listing(manager: SessionManager, _: Named) -> str:
    return draw("sweeps.listing", await asyncio.to_thread(_rows))


async def listing_parts(manager: SessionManager, _: Named) -> dict[str, Any]:
    return {"parts": {"experiments": sendable(await asyncio.to_thread(_rows))}}


def _rows() -> str:
    found = sorted((Experiment(*pair) for pair in catalog.listed().items()), key=lambda each: -each.updated)
    return draw("sweeps.rows", [(each, _command(each)) for each in sorted(found, key=lambda e: not e.is_running)])


async def page(manager: SessionManager, given: View) -> str:
    experiment = catalog.find(given.name)
    drawn = await asyncio.to_thread(_parts, experiment, given)
    return draw("sweeps.page", experiment, drawn, _address(manager, experiment))


async def parts(manager: SessionManager, given: View) -> dict[str, Any]:
    experiment = catalog.find(given.name)
    drawn = await asyncio.to_thread(_parts, experiment, given)
    return {"parts": {id: sendable(text) for id, text in drawn.items()}, "report": _address(manager, experiment)}


def _parts(experiment: Experiment, view: View) -> dict[str, str]:
    """By the id of the element that each fills."""
    boards = {} if experiment.damage else {out: SweepState.read(out) for out in experiment.sweeps}
    board = next(reversed(boards.values()), None)
    return {
        "run-heading": draw("sweeps.heading", experiment),
        "run-actions": draw("sweeps.actions", experiment, catalog.place(experiment.name).is_symlink()),
        "run-summary": draw("sweeps.summary", experiment, _command(experiment), board),
        "run-grid": _grid(experiment, board, view) if board else draw("sweeps.commits", experiment, view.q, _SESSIONS),
        "run-output": draw("sweeps.output", experiment.output),
        "run-sessions": _sessions(experiment, boards),
        "run-report": draw("sweeps.report_note", experiment),
    }


def _grid(experiment: Experiment, board: SweepState, view: View) -> str:
    names = [name for name in board.manifest.tasks if view.q.strip().casefold() in name.casefold()]
    pages = [names[start : start + _TASKS] for start in range(0, len(names), _TASKS)]
    numbers, running = range(1, board.manifest.trials + 1), board.unended if experiment.is_running else {}

    def cell(variant: str, task: str) -> list[tuple[int, str, str]]:
        """The number, the state and the session of each trial."""
        keys = [(variant, task, number) for number in numbers]
        rows = ((key, board.rows.get(key)) for key in keys)
        return [
            (key[2], "running", running[key]) if key in running
            else (key[2], outcome_of(row), row.session) if row else (key[2], "waiting", "")
            for key, row in rows
        ]  # fmt: skip

    def filled(tasks: list[str]) -> float:
        return sum(board.rows_by_task[task] for task in tasks) / max(len(tasks) * len(board.titles) * len(numbers), 1)

    shown = max(min(view.page, len(pages) - 1), 0)
    rows = [(task, [cell(variant, task) for variant in board.titles]) for task in (pages[shown] if pages else [])]
    index = [(number * _TASKS + 1, len(tasks), filled(tasks)) for number, tasks in enumerate(pages)]
    return draw("sweeps.grid", [*board.titles.values()], rows, index, shown)


def _sessions(experiment: Experiment, boards: dict[Path, SweepState]) -> str:
    found = (
        (session, board.label(session), experiment.is_running and board.unended.get(key) == session)
        for out, board in reversed(boards.items())
        for session, key in reversed(board.sessions.items())
        if results.session_path(out, session).exists()
    )
    return draw("sweeps.sessions", experiment.name, [*itertools.islice(found, _SESSIONS)], _SESSIONS)


def _command(experiment: Experiment) -> str:
    return shlex.join(["dshconf", *args]) if (args := experiment.command[0]) else ""


def _address(manager: SessionManager, experiment: Experiment) -> str:
    """That of its report, which changes whenever the report does."""
    name, written = experiment.name, experiment.report
    return f"/report/{manager.access.signature(name)}/{quote(name)}/{REPORT}?at={written}" if written else ""


async def report(manager: SessionManager, given: Signed) -> Response:
    if not manager.access.is_signed(given.name, given.signature):
        return Response("Open the report from the list of sweeps.", 401)
    path = (out := catalog.find(given.name).out) / given.file
    if given.file not in _REPORTS or not path.is_file() or path.resolve() != path:
        raise ConfigError(f"there is no report; write one with: dshconf report {out}")
    return FileResponse(path, headers={"content-security-policy": _CONFINED})


async def write_report(manager: SessionManager, given: Named) -> dict[str, Any]:
    await output_of(["report", str(catalog.find(given.name).out)], _REPORT_SECONDS)
    return {"changed": True}


async def add(manager: SessionManager, given: Entry) -> dict[str, Any]:
    return {"go": f"/sweeps/{quote(catalog.add(catalog.checked(_folder(given))))}"}


async def edit_form(manager: SessionManager, given: Named) -> str:
    return draw("sweeps.edit", catalog.find(given.name), catalog.LONGEST_NAME)


async def edit(manager: SessionManager, given: Entry) -> dict[str, Any]:
    catalog.edit(catalog.find(given.name), title := given.title.strip(), _folder(given))
    return {"go": f"/sweeps/{quote(title)}"}


async def remove_form(manager: SessionManager, given: Named) -> str:
    return draw("sweeps.remove", catalog.find(given.name), catalog.place(given.name).is_symlink())


async def remove(manager: SessionManager, given: Named) -> dict[str, Any]:
    await asyncio.to_thread(catalog.remove, catalog.find(given.name))
    return {"go": "/sweeps"}


def _folder(given: Entry) -> Path:
    if not given.folder.strip() or "\0" in given.folder:
        raise ConfigError("give the folder of its out=")
    return user_path(given.folder.strip())
