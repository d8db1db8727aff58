"""What sets a trial apart from its user and from other trials. `conf/app/_trials.yaml` names the keys."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from dshconf.compose.composer import HydraComposer
from dshconf.experiments.tasks.copies import Skip, relocated
from dshconf.experiments.tasks.images import Engine
from dshconf.experiments.tasks.staging import stage
from dshconf.experiments.tasks.suite import Suite, is_sweep
from dshconf.experiments.tasks.task import Task
from dshconf.experiments.tasks.verifier import HARBOR_LOGS, resolved
from dshconf.permissions.policy import Policy
from dshconf.session.config import Composer, Config, Tree, mapped
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError
from dshconf.util.home import SECRET_NAME, home
from dshconf.world.sandbox.layout import git_folder, inside, outermost

_ABSENT = object()
_WORKSPACE = "/workspace-of-the-trial"
_NO_HOME_PATCH = "--no-home-patch"
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "VIRTUAL_ENV")


@attrs.frozen(kw_only=True)
class Isolation:
    """The settings that a trial takes from its user, and those that it must not."""

    from_home_patch: list[str]
    guards: list[str] = attrs.Factory(list)
    impersonal: dict[str, Any]
    fixed: dict[str, Any]
    private: list[str]
    paths: list[str]
    hidden: list[str]
    no_checkpoints: dict[str, Any]
    notes: dict[str, str]
    for_images: dict[str, Any] = attrs.Factory(dict)
    for_harbor: dict[str, Any] = attrs.Factory(dict)
    container: Tree | None = None  # the world of a task that names an image

    def for_tasks(self, composer: Composer, tasks: Sequence[Task]) -> Isolation:
        if not any(task.image or task.environment for task in tasks):
            return self
        return attrs.evolve(self, container=composer.compose(["world=container", _NO_HOME_PATCH])["world"])

    def compose(self, composer: Composer, args: Sequence[str], hermetic: bool, checkpoints: bool = False) -> Config:
        """A variant's config. `${workspace}` is left open in it, for `placed` to fill in."""
        config = guarded = composer.compose([*args, f"workspace={_WORKSPACE}"])
        if isinstance(composer, HydraComposer) and (project := composer.with_project(args)):
            guarded = project.compose(self._for_any_model(config))
        if hermetic:
            if any(home().glob("patch.y*ml")):
                bare = self.unpatched(composer, config)
                folders = tuple(dict.fromkeys([*bare.folders, *config.folders]))
                bare = Config(bare.tree, (*config.args, _NO_HOME_PATCH), folders, bare.unused)  # for a subagent too
                config = _taking(bare, config, self.from_home_patch)
            named = set(map(key_of, args))
            config = _with(config, {key: value for key, value in self.impersonal.items() if key not in named})
        if guarded is not config:
            config = _taking(config, guarded, self.guards)
        return _with(config, self.fixed if checkpoints else self.fixed | self.no_checkpoints)

    def unpatched(self, composer: Composer, config: Config) -> Config:
        """What the config's command line gives with neither the home patch nor a project's settings."""
        return composer.compose([*self._for_any_model(config), _NO_HOME_PATCH])

    def _for_any_model(self, config: Config) -> list[str]:
        """`model.x=1` may fit only the model that the home patch picks."""
        taken = tuple(f"{key}." for key in self.from_home_patch)
        return [arg for arg in config.args if not key_of(arg).startswith(taken)]

    def placed(self, config: Config, task: Task, workspace: Path, folder: Path) -> Config:
        """The config for a copy of the task's workspace. `folder` takes the trial's other private files."""
        tree = mapped(config.tree, lambda text: text.replace(_WORKSPACE, str(workspace)))
        if container := self._container(Config(tree, config.args), task):
            tree["world"] = _in_image(container, task) if task.environment else container | {"image": task.image}
        config = Config(tree, (*config.args, f"workspace={workspace}"), config.folders)
        config = _with(config, (self.for_images if task.environment else {}) | (self.for_harbor if task.harbor else {}))
        values: Tree = {"task": task.instruction, "task_file": None, "suite": None, "worktree": None}
        values |= {key: str(folder / key) for key in self.private}
        if task.agent_seconds and (seconds := _at(config.tree, "limits.seconds")) is not _ABSENT:
            values["limits.seconds"] = min(task.agent_seconds, seconds or task.agent_seconds)
        if not task.network:
            values["permissions.network"] = False
        for key in self.paths:
            values[key] = mapped(_at(config.tree, key), lambda text: _moved(text, task.origin, workspace))
        if task.installed and isinstance(readable := values.get("permissions.readable"), list):
            values["permissions.readable"] = [*readable, *task.installed]
        if isinstance(env := _at(config.tree, "world.env"), dict):
            active = {name: os.environ.get(name, "") for name in _SEARCH_PATHS}
            moved = {name: relocated(value, task.origin, workspace) for name, value in active.items()}
            moved = {name: value for name, value in moved.items() if value != active[name] and not task.environment}
            own = resolved(task, "environment", _policy(config).passes)
            if not task.environment:
                own = {name: value.replace("$WORKSPACE", str(workspace)) for name, value in own.items()}
            values["world.env"] = moved | env | own
        return config.changed({key: value for key, value in values.items() if _at(config.tree, key) is not _ABSENT})

    def starting_files(self, config: Config, task: Task) -> Path:
        """Our copy of the task's workspace, which is made now if this is its first use."""
        container = self._container(config, task)
        return stage(task, Engine(container) if container else None)

    def emptied(self, config: Config, task: Task, folder: Path) -> Task:
        """The task with an empty workspace in `folder` and no settings of its own, to show what a config adds."""
        (folder / "workspace").mkdir()
        if task.environment and (container := self._container(config, task)):
            task = attrs.evolve(task, image=Engine(container).image(task).name, environment=None)
        return attrs.evolve(task, folder=folder, env={}, network=True)

    def _container(self, config: Config, task: Task) -> Tree | None:
        """The row of the container world, if the task runs in one."""
        world = config["world"]
        if not (task.image or task.environment):
            return None
        if "image" in world:
            return dict(world)
        if self.container and "world" not in map(key_of, config.args):
            return self.container | {key: world[key] for key in world if key in self.container and key != "_target_"}
        if task.environment:
            raise ConfigError(f"task {task.name} runs only in its own image; drop world=, or give world=container")
        return None

    def hiding(self, config: Config, paths: Iterable[str]) -> Config:
        """The config in which the agent cannot read those paths."""
        if not isinstance(hidden := _at(config.tree, "permissions.hidden"), list):
            return config
        return config.changed({"permissions.hidden": [*hidden, *self.hidden, *paths]})


def left_out(config: Config, *more: Path) -> Skip:
    """What no copy holds: our own state, any sweep's results, and what the agent may not read."""
    hidden = [Path(path).expanduser() for path in config["permissions"].get("hidden", ())]
    paths = {home(), *more, *(path.resolve() for path in hidden if path.is_absolute())}
    return lambda path: path in paths or is_sweep(path)


def secrets(suite: Suite, out: Path | None = None) -> list[str]:
    """The outermost of the paths that could give an answer away."""
    paths = set(suite.secrets)
    if suite.path:  # its repository holds the tests too
        paths |= {str(suite.path), *(str(git) for git in map(git_folder, [suite.path, *suite.path.parents]) if git)}
    if out:
        paths |= {str(out), *map(str, filter(is_sweep, out.parent.iterdir()))}
    tops = outermost(path for path in paths if not inside(path, str(home())))
    shown = {folder for task in suite.tasks for folder in task.installed}  # what these hold needs a rule of its own
    return [*dict.fromkeys([*tops, *sorted(path for path in paths for folder in shown if inside(path, folder))])]


def _in_image(world: Tree, task: Task) -> Tree:
    """The container world in which the trial's copy stands in for the image's working folder."""
    image, wanted = Engine(world).image(task), task.environment
    assert wanted
    options = [f"--cpus={min(wanted.cpus, os.cpu_count() or 1):g}"] if wanted.cpus else []
    options += [f"--memory={wanted.memory_mb}m"] if wanted.memory_mb else []
    if task.harbor:
        folders = [HARBOR_LOGS, "/logs/agent", "/logs/artifacts", *([] if image.as_root else ["/tests", "/solution"])]
        options += [f"--tmpfs={folder}:exec,mode=1777" for folder in folders]
    own = {name: value for name, value in image.env.items() if SECRET_NAME.search(name)}  # a world would drop them
    user = world["user"] if wanted.user is None else wanted.user
    values = {"image": image.name, "folder": image.workdir, "user": user, "env": own | world["env"]}
    options += [option for option in world["run_options"] if task.network or not option.startswith("--network=")]
    return world | values | {"run_options": options, "throwaway": True}


def _policy(config: Config) -> Policy:
    allowed, dropped = (tuple(config["permissions"].get(key, ())) for key in ("allow_env", "drop_env"))
    return Policy(mode="read-only", allow_env=allowed, drop_env=dropped)


def _moved(text: str, origin: str, copy: Path) -> str:
    moved = relocated(full := os.path.expanduser(text), origin, copy)
    return text if moved == full else moved


def _at(tree: Tree, key: str) -> Any:
    def child(node: Any, part: str) -> Any:
        return node.get(part, _ABSENT) if isinstance(node, dict) else _ABSENT

    return functools.reduce(child, key.split("."), tree) if key else tree


def _taking(config: Config, source: Config, keys: Iterable[str]) -> Config:
    """The config with the source's values at these keys. A row that it lacks is taken whole."""
    for key in keys:
        if _at(source.tree, key) is not _ABSENT:
            while not isinstance(_at(config.tree, key.rpartition(".")[0]), dict):
                key = key.rpartition(".")[0]
            config = config.changed({key: _at(source.tree, key)})
    return config


def _with(config: Config, values: Mapping[str, Any]) -> Config:
    """Set the keys that exist. None removes a row."""
    for key, value in values.items():
        old, (parent, _, name) = _at(config.tree, key), key.rpartition(".")
        if value is None and isinstance(old, dict):
            rest = {other: row for other, row in _at(config.tree, parent).items() if other != name}
            config = config.changed({parent: rest}) if parent else attrs.evolve(config, tree=rest)
        elif old is not _ABSENT:
            config = config.changed({key: value})
    return config
