"""Gives the fork of a running session a folder of its own, so that two agents do not edit the same files."""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
from pathlib import Path

from dshconf.session import store, trust
from dshconf.session.config import Config
from dshconf.session.past import StoredSession, recorded_config, session_and_step
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home


def unused_folder(workspace: str) -> str:
    """Beside the workspace's repository. Inside it, git would commit the copy's files to the parent's branch."""
    folders = (Path(workspace), *Path(workspace).parents)
    ends = {*Path.home().resolve().parents, Path.home().resolve(), Path(tempfile.gettempdir())}
    tops = [one for one in itertools.takewhile(lambda one: one not in ends, folders) if os.path.exists(one / ".git")]
    beside = next((top for top in tops if os.path.isdir(top / ".git")), tops[-1] if tops else workspace)
    names = (f"{beside}-fork{number}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def parents_workspace(config: Config) -> str:
    """Empty for someone else's log, which has no say in the fork's settings."""
    name, step = session_and_step(config["fork"])
    event = recorded_config(store.find(name), step)
    return str(event.config["workspace"]) if trust.is_own(event) else ""


def copy_for(config: Config) -> str | None:
    """The new workspace, or None if the parent has ended or the fork names its place.

    It stays empty if the checkpoints will fill it with the files of the fork's step.
    """
    parent, workspace = store.describe(store.find(session_and_step(config["fork"])[0])), config["workspace"]
    named = any(arg.lstrip("+").startswith(("workspace=", "world.folder=")) for arg in config.args)
    if named or not parent.running or parent.workspace != workspace:
        return None
    if config["world"].get("host") or config["world"].get("container"):
        raise ConfigError(f"session {parent.id} is running there; give the fork an empty folder with world.folder=PATH")
    folder = unused_folder(workspace)
    try:
        os.mkdir(folder, 0o700)  # it lies outside the folders that kept others out of the parent's
    except OSError as error:
        raise ConfigError(f"cannot create {folder} for the fork: {error.strerror}; give workspace=DIR") from error
    kinds = {getattr(event, "type", "") for event in StoredSession.forked(config["fork"]).events}
    if not ("checkpoint/taken" in kinds and config["plugins"].get("checkpoints", {}).get("fork_files")):
        _copy(workspace, folder, [str(home()), *config["permissions"].get("hidden", ())])
        os.chmod(folder, 0o700)
    return folder


def _copy(workspace: str, folder: str, hidden: list[str]) -> None:
    secret = {os.path.realpath(os.path.join(workspace, os.path.expanduser(path))) for path in hidden}

    def is_left_out(path: str) -> bool:
        """A file called .git would share the parent's branch and index."""
        is_file = os.path.isfile(path) and os.path.basename(path) != ".git"
        return path in secret or not (is_file or os.path.isdir(path) or os.path.islink(path))

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(f"{parent}/{name}")]

    try:
        shutil.copytree(os.path.realpath(workspace), folder, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    except (OSError, RecursionError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise Failure(f"cannot copy {workspace} for the fork ({str(error)[:300]}); give workspace=DIR") from error
