"""The settings of a whole sweep, as `conf/app/sweep.yaml` gives them."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs
import msgspec

from dshconf.experiments.adaptive import Dropping
from dshconf.experiments.results import DEFAULT
from dshconf.experiments.scoring.base import VERIFIER, Scorer, ScriptVerifier
from dshconf.experiments.scoring.panel import Panel
from dshconf.experiments.sweep.isolation import Isolation, left_out
from dshconf.experiments.sweep.overrides import SweepOverrides, check_sweepable
from dshconf.experiments.sweep.stored_command import refuse_swept_secret
from dshconf.experiments.sweep.variants import flat, short_hash
from dshconf.experiments.tags.store import checked
from dshconf.experiments.tasks.suite import Suite, SuiteOptions
from dshconf.experiments.tasks.task import Task
from dshconf.session.config import Composer, Config, Tree
from dshconf.util.errors import ConfigError
from dshconf.util.home import private_folder
from dshconf.util.settings import typed
from dshconf.util.text import user_path


@attrs.frozen(kw_only=True, field_transformer=typed)
class SweepSettings(SuiteOptions):
    """What all the variants of a sweep share. An app that runs sweeps extends it."""

    isolation: Isolation
    budget: float | None = attrs.field(validator=attrs.validators.optional(attrs.validators.gt(0)))
    verify: str | None
    check: bool = True
    processes: int | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.ge(1)))
    hermetic: bool
    workspaces: bool
    checkpoints: bool
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    agent_faults: list[str]
    hopeless: list[str]
    plugin_defaults: dict[str, list[str]]
    labels: list[Any] = attrs.Factory(list)
    scorers: dict[str, Any] = attrs.Factory(lambda: {VERIFIER: ScriptVerifier()})
    reward: str = VERIFIER
    taggers: dict[str, Any] = attrs.field(factory=dict, converter=checked)
    adaptive: bool = False
    dropping: Dropping = attrs.Factory(Dropping)

    def check_adaptive(self, is_grid: bool, variants: int) -> None:
        if not is_grid:
            raise ConfigError("adaptive=true needs all variants at once: the default sweeper, with no max_batch_size")
        if variants < 2:
            raise ConfigError("adaptive=true needs at least two variants to compare")

    def panel(self, config: Config) -> Panel:
        scorers = {name: scorer for name, scorer in self.scorers.items() if scorer is not None}
        if stray := [name for name, scorer in scorers.items() if not isinstance(scorer, Scorer)]:
            raise ConfigError(f"app.scorers.{stray[0]} must be a row whose _target_ subclasses dshconf.Scorer")
        kinds = [*map(type, scorers.values())]
        if self.reward == VERIFIER and not any(issubclass(kind, ScriptVerifier) for kind in kinds):
            raise ConfigError("without the verifier, say which metric is the reward: reward=NAME")
        if kinds == [ScriptVerifier]:
            return Panel(scorers, self.reward, "" if self.reward == VERIFIER else self.reward)
        for name in scorers:
            _check_address(name, config["app"]["scorers"][name].get("model"), config["model"])
        rows = config.saved()["app"]["scorers"]
        return Panel(scorers, self.reward, short_hash(msgspec.json.encode([rows, self.reward], order="sorted")))

    def is_scored(self, tasks: Sequence[Task]) -> bool:
        return self.reward != VERIFIER or tasks[0].verifiable

    def hiding(self, config: Config, paths: Sequence[str]) -> Config:
        """The config in which no command can read these paths or a scorer's key."""
        if keys := scorers_keys(config):
            config = config.changed({"permissions.drop_env": [*config["permissions"].get("drop_env", ()), *keys]})
        return self.isolation.hiding(config, paths)

    def labelled(self, names: Sequence[str]) -> dict[str, str]:
        """The label of each of these variants."""
        labels = [*map(str, self.labels)]
        if labels and not len(names) == len(labels) == len(set(labels)):
            raise ConfigError(f"labels needs {len(names)} different names, one for each variant, in order")
        return dict(zip(names, labels, strict=False))

    def compose(self, overrides: SweepOverrides, composer: Composer, values: dict[str, str]) -> Config:
        """The config of the variant with these swept values."""
        for key, value in values.items():
            refuse_swept_secret(key, value)
            check_sweepable(key, list(attrs.fields_dict(type(self))))
        config = self.isolation.compose(composer, variant_args(overrides, values), self.hermetic, self.checkpoints)
        if folders := config["prompt"].get("folders"):  # a worker starts elsewhere
            config = config.changed({"prompt.folders": [os.path.abspath(os.path.expanduser(f)) for f in folders]})
        return config

    def read_tasks(self, config: Config, instruction: str | None, out: Path, store: Path) -> Suite:
        """The suite's tasks, or else the one task with this instruction. `store` takes their copies."""
        skip = left_out(config, out)
        if suite := path_at(config, "suite"):
            if given := [
                override for override in config.args if override.startswith(("task=", "task_file=", "verify="))
            ]:
                raise ConfigError(f"give suite= or {given[0].partition('=')[0]}=, not both")
            return self.read_suite(suite, store, skip)
        if instruction is None:
            raise ConfigError("a sweep needs suite=DIR or task=TEXT")
        return self.single_task(instruction, Path(config["workspace"]), self.verify, store, skip)


def variant_args(overrides: SweepOverrides, values: dict[str, str]) -> list[str]:
    return overrides.args({key: value for key, value in values.items() if value != DEFAULT})


def scorers_keys(config: Config) -> list[str]:
    """The variables that hold the API keys of the app's own models, such as a scorer's or a proposer's."""
    return [name for key, name in flat(config["app"]) if key.endswith(".key_env") and name]


def _check_address(scorer: str, own: Any, agents: Tree) -> None:
    """A scorer's model starts from its option, so it knows nothing of the gateway that the user's key is for."""
    if isinstance(own, dict) and (key := own.get("key_env")) and key == agents.get("key_env"):
        ours, theirs = (urlsplit(model.get("base_url") or "").hostname for model in (own, agents))
        if ours != theirs:
            raise ConfigError(
                f"the scorer {scorer} would send {key} and the transcripts to {ours}, but the agent uses it at "
                f"{theirs}.\nGive scorers.{scorer}.model.base_url=URL, or a key_env of its own."
            )


def count(config: Config, key: str) -> int:
    if type(value := config[key]) is not int or value < 1:
        raise ConfigError(f"{key} must be a whole number from 1 up, not {value!r}")
    return value


def path_at(config: Config, key: str) -> Path | None:
    if config[key] == "":
        raise ConfigError(f"{key}= needs a folder")
    return user_path(config[key]).resolve() if config[key] else None


def out_folder(config: Config) -> Path:
    """The folder of `out=`, or else a new name among the user's sweeps."""
    out = path_at(config, "out") or private_folder("sweeps") / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    if (source := path_at(config, "suite") or Path(config["workspace"])).is_relative_to(out):
        raise ConfigError(f"out: {out} holds {source}, and needs to be a folder of its own")
    return out
