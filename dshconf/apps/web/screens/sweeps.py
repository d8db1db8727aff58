"""Sweeps: their reports, and their trials' sessions."""

from __future__ import annotations

import itertools
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import FileResponse, Response

from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.experiments import results
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.session import store
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import user_path

_REPORT = "report.html"
_TRIALS = 300
# The file may lie where an agent can write, so it gets an origin of its own and no network.
_CONFINED = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'self'; base-uri 'none'"
)


class Named(msgspec.Struct):
    """A request about one sweep."""

    name: str = ""
    signature: str = ""


class Folder(msgspec.Struct):
    """The form that adds a sweep by its folder."""

    folder: str


async def listing(manager: SessionManager, _: Named) -> str:
    return draw("sweeps.listing", [(name, *_facts(out)) for name, out in manager.library.sweeps().items()])


def _facts(out: Path) -> tuple[str, str, float]:
    try:
        manifest, done = results.read_manifest(out), len(results.read_trials(out))
    except Failure as error:
        return str(error), "", out.stat().st_mtime
    each, dropped = len(manifest.tasks) * manifest.trials, manifest.adaptive.dropped if manifest.adaptive else {}
    planned = sum(dropped[variant.name].after if variant.name in dropped else each for variant in manifest.variants)
    command = shlex.join(["dshconf", *without_secrets(manifest.command)])
    return command, f"{done:,} of {max(planned, done):,} trials", out.stat().st_mtime


async def page(manager: SessionManager, given: Named) -> str:
    out = manager.library.sweep(given.name)
    trials = {trial.session: trial for trial in results.read_trials(out)}
    logs = itertools.islice((e for e in store.entries(out / results.SESSIONS) if not e.is_subagent), _TRIALS)
    address = f"/report/{manager.access.signature(given.name)}/{quote(given.name)}" if (out / _REPORT).is_file() else ""
    return draw("sweeps.page", given.name, str(out), address, [(log, trials.get(log.id)) for log in logs], _TRIALS)


async def report(manager: SessionManager, given: Named) -> Response:
    if not manager.access.is_signed(given.name, given.signature):
        return Response("Open the report from the list of sweeps.", 401)
    if not (path := manager.library.sweep(given.name) / _REPORT).is_file() or path.is_symlink():
        raise ConfigError(f"there is no report; write one with: dshconf report {path.parent}")
    return FileResponse(path, headers={"content-security-policy": _CONFINED})


async def add(manager: SessionManager, given: Folder) -> dict[str, Any]:
    return {"go": f"/sweeps/{quote(manager.library.add_sweep(user_path(given.folder.strip())))}"}
