"""Planning, starting, stopping and resuming an experiment. What runs is the command that the page showed."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import time
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.experiments import catalog
from dshconf.apps.web.experiments.experiment import MARKERS, Experiment, kind_of, modified
from dshconf.apps.web.experiments.process import error_in
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.experiment_form import KINDS, Plan
from dshconf.apps.web.screens.sweeps import Named
from dshconf.experiments.sweep.stored_command import LEFT_OUT
from dshconf.experiments.sweep.variants import flat
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import split_command

_GROUPS = ("model", "profile", "prompt", "permissions", "agent")
_VARIABLE = ("model", "prompt", "tools", "limits", "plugins")
_REFUSAL = 20  # seconds for which the form waits to show one; a later one is on the experiment's page


class Kind(msgspec.Struct):
    """A request for the form of one kind of experiment."""

    kind: Literal["sweep", "tune", "mine"]


class Command(msgspec.Struct):
    """A command line as the page shows it."""

    command: str
    name: str = ""  # of the experiment that it resumes

    @property
    def args(self) -> list[str]:
        program, *args = split_command(self.command) or [""]
        if program != "dshconf" or not args:
            raise ConfigError("a command begins with dshconf")
        return args


async def page(manager: SessionManager, given: Kind) -> str:
    config = manager.composer.compose(Choices().for_new_session(manager))
    known = [Experiment(*pair) for pair in catalog.listed().items()]
    suites = [str(each.out) for each in known if each.kind == "mine"]
    for args, folder in (each.command for each in known):
        suites += [
            str(Path(folder, os.path.expanduser(arg[6:]))) for arg in args if folder and arg.startswith("suite=")
        ]
    keys = {group: ",".join(options(manager).get(group) or manager.composer.options(group)) for group in _GROUPS}
    keys["tools"] = "[bash],[bash,editor]"
    for key, value in flat({name: config[name] for name in _VARIABLE}):
        if not key.endswith("_"):
            keys[key] = "true,false" if isinstance(value, bool) else ""
    fresh = f"{given.kind}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    return draw("experiments.page", given.kind, options(manager), [*dict.fromkeys(suites)], keys, fresh, config)


async def command(manager: SessionManager, plan: Plan) -> dict[str, Any]:
    if plan.kind not in KINDS or not plan.fresh:
        raise ConfigError("reload the page")
    if lacking := plan.lacking():
        return {"lacking": lacking}
    return {"command": shlex.join(["dshconf", KINDS[plan.kind], *plan.base(manager), *plan.own()])}


async def estimate(manager: SessionManager, given: Command) -> str:
    from dshconf.apps.web.experiments import estimates

    return draw("experiments.estimate", await estimates.estimate(given.args, manager.composer))


async def resume_form(manager: SessionManager, given: Named) -> str:
    experiment = _resumable(given.name)
    args, folder = experiment.command
    if _out(args, folder) != experiment.out:
        args = [*(arg for arg in args if key_of(arg) not in ("out", "hydra.sweep.dir")), f"out={experiment.out}"]
    return draw("experiments.resume", experiment, shlex.join(["dshconf", *args]), folder)


async def start(manager: SessionManager, given: Command) -> dict[str, Any]:
    args, resumed = given.args, _resumable(given.name) if given.name else None
    folder = resumed.command[1] if resumed else os.getcwd()
    if not (out := _out(args, folder)) or (resumed and out != resumed.out):
        raise ConfigError(f"the command needs out={resumed.out if resumed else 'DIR'}")
    if secret := next((arg for arg in args if LEFT_OUT in arg), ""):
        raise ConfigError(f"{key_of(secret)} held a secret, which was not stored; put it in place of {LEFT_OUT}")
    if Experiment("", out).is_running:
        raise ConfigError(f"out: an experiment is running in {out}")
    await _begin(Experiment("", out), args, folder)
    return {"go": f"/sweeps/{quote(catalog.add(out))}"}


async def stop(manager: SessionManager, given: Named) -> dict[str, Any]:
    if (experiment := catalog.find(given.name)).is_running and not experiment.is_ours:
        raise ConfigError("Another process runs this, and only that one can stop it.")
    experiment.process.stop()
    return {"changed": True}


async def _begin(experiment: Experiment, args: list[str], folder: str) -> None:
    """Returns once the command has accepted its settings. One that refuses them leaves nothing behind."""
    process, out = experiment.process, experiment.out

    def written() -> float:
        return max(modified(out / name) for name in MARKERS.values())

    before, deadline = written(), time.monotonic() + _REFUSAL
    made = [path for path in (out, *out.parents) if not path.exists()]
    out.mkdir(0o700, parents=True, exist_ok=True)  # so that it is listed while the command reads its tasks
    process.start(args, folder)
    while process.is_running and written() == before and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    if not process.is_running and written() == before:
        error = error_in(process.output)
        if kind_of(out) != "mine":  # which has no other note of its command
            process.forget()
        with contextlib.suppress(OSError):  # one that holds something stays
            for path in made:
                path.rmdir()
        raise Failure(error)


def _resumable(name: str) -> Experiment:
    if not (experiment := catalog.find(name)).command[1]:
        raise ConfigError("its command was not given with this dshconf home, so the page does not run it")
    return experiment


def _out(args: list[str], folder: str) -> Path | None:
    given = [arg.partition("=")[2] for arg in args if key_of(arg) == "out"]
    return Path(folder, os.path.expanduser(given[-1])).resolve() if given and given[-1] else None
