"""The experiments that pages list: the folders in `$DSHCONF_HOME/sweeps`, and the links there to others."""

from __future__ import annotations

import itertools
import os
import shutil
from pathlib import Path

import attrs

from dshconf.apps.web.experiments.board import SweepState, TrialLabel
from dshconf.apps.web.experiments.experiment import PHASES, Experiment, kind_of
from dshconf.apps.web.experiments.process import Process
from dshconf.experiments import results
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home, private_folder

LONGEST_NAME = 80  # bytes


@attrs.frozen
class TrialOf:
    """A session's place in a listed experiment."""

    experiment: str
    label: TrialLabel


def place(name: str = "") -> Path:
    return home() / "sweeps" / name


def listed() -> dict[str, Path]:
    """The folders by name. A link stays listed when its folder is gone, so that it can be mended or removed."""
    found = (path for path in place().glob("*") if path.is_symlink() or kind_of(path) or Process(path).record)
    return {path.name: Path(os.path.realpath(path)) for path in found}


def find(name: str) -> Experiment:
    if not (out := listed().get(name)):
        raise ConfigError(f"there is no sweep {name!r}")
    return Experiment(name, out)


def sweep_folders() -> dict[Path, str]:
    """Each folder that may hold trials, with its experiment's name."""
    return {out / part: name for name, out in listed().items() for part in ("", *PHASES)}


def trial_of(log: Path) -> TrialOf | None:
    try:
        name, label = sweep_folders().get(log.parents[1]), SweepState.read(log.parents[1]).label(log.stem)
    except (Failure, OSError):  # the sweep's own page says why, and the log is still whole
        return None
    return TrialOf(name, label) if name and label else None


def checked(folder: Path) -> Path:
    if not kind_of(out := folder.resolve()):
        raise ConfigError(f"{out} is not the out= folder of a sweep, tune or mine: it has no {results.MANIFEST}")
    return out


def add(out: Path) -> str:
    """Its name in the list."""
    if known := [name for name, path in listed().items() if path == out]:
        return known[0]
    names = itertools.chain([out.name], (f"{out.name}-{number}" for number in itertools.count(2)))
    link = next(path for name in names if not os.path.lexists(path := private_folder("sweeps") / name))
    link.symlink_to(out)
    return link.name


def edit(old: Experiment, name: str, folder: Path) -> None:
    """Give an added experiment another name or folder."""
    if not place(old.name).is_symlink():
        raise ConfigError("only a sweep that was added by its folder can be edited")
    if not (0 < len(name.encode()) <= LONGEST_NAME and name.isprintable()) or "/" in name or name.startswith("."):
        raise ConfigError(f"a name has 1 to {LONGEST_NAME} bytes, no slash, and no dot at its start")
    if name != old.name and os.path.lexists(place(name)):
        raise ConfigError(f"another sweep is called {name}")
    out = old.out if folder == old.out else checked(folder)
    if other := [each for each, path in listed().items() if path == out and each != old.name]:
        raise ConfigError(f"that folder is listed already, as {other[0]}")
    if out != old.out and old.is_ours:
        raise ConfigError("stop it first")
    place(old.name).unlink()
    place(name).symlink_to(out)


def remove(experiment: Experiment) -> None:
    """An added experiment leaves the list. One whose folder is in the list's own is deleted."""
    is_link = (path := place(experiment.name)).is_symlink()
    if experiment.is_ours or (experiment.is_running and not is_link):
        raise ConfigError("it is running; stop it first")
    if is_link:
        path.unlink()
    else:
        shutil.rmtree(path)
        experiment.process.forget()
