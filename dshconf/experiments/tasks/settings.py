"""`task.toml`: Harbor's fields and ours. A field that is not known, or not supported, is refused by name."""

from __future__ import annotations

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dshconf.experiments.tasks.task import NamedTests
from dshconf.util.errors import MALFORMED, ConfigError
from dshconf.util.text import read_text

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
_Text = Annotated[str, msgspec.Meta(min_length=1)]

_NOT_ENFORCED = ("environment.storage", "environment.storage_mb")
# The values with which Harbor's other fields ask for nothing.
_AS_WE_DO = {"environment.os": "linux", "verifier.environment_mode": "shared"}
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){200}""")
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


class Workspace(msgspec.Struct):
    """The `[workspace]` table."""

    repository: _Text | None = None
    commit: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}([0-9a-f]{24})?$")] | None = None
    setup: _Text | None = None
    hidden: list[_Text] = []
    installed: list[_Text] = []


class Environment(msgspec.Struct):
    """The `[environment]` table."""

    docker_image: _Text | None = None
    workdir: Annotated[str, msgspec.Meta(pattern="^/")] | None = None
    build_timeout_sec: _Seconds = 600
    cpus: Annotated[float, msgspec.Meta(gt=0)] | None = None
    memory_mb: Annotated[int, msgspec.Meta(gt=0)] | None = None
    memory: Annotated[str, msgspec.Meta(pattern=r"^\d{1,12}(\.\d+)?[KMGkmg]$")] | None = None
    allow_internet: bool = True
    network_mode: str | None = None
    env: dict[str, str] = {}

    @property
    def mode(self) -> str:
        return self.network_mode or ("public" if self.allow_internet else "no-network")

    @property
    def megabytes(self) -> int | None:
        return int(float(self.memory[:-1]) * _MEGABYTES[self.memory[-1].upper()]) if self.memory else self.memory_mb


class Phase(msgspec.Struct):
    """The `[agent]` table."""

    timeout_sec: _Seconds | None = None
    user: str | int | None = None
    network_mode: str | None = None


class Verifier(Phase):
    """The `[verifier]` table."""

    env: dict[str, str] = {}
    reward_range: tuple[float, float] | None = None


class Solution(msgspec.Struct):
    """The `[solution]` table."""

    env: dict[str, str] = {}


class Settings(msgspec.Struct):
    """A whole `task.toml`."""

    workspace: Workspace = msgspec.field(default_factory=Workspace)
    environment: Environment = msgspec.field(default_factory=Environment)
    agent: Phase = msgspec.field(default_factory=Phase)
    verifier: Verifier = msgspec.field(default_factory=Verifier)
    solution: Solution = msgspec.field(default_factory=Solution)
    tests: NamedTests | None = None
    metadata: Any = None

    @property
    def model_written(self) -> bool:
        return isinstance(self.metadata, dict) and self.metadata.get("instruction") == "model-written"

    @property
    def network(self) -> bool:
        return (self.agent.network_mode or self.environment.mode) == "public"


def read_toml(path: Path) -> dict[str, Any]:
    """Raises one of `MALFORMED`. The parser's work grows with the square of a key's parts."""
    if _LONG_KEY.search(text := read_text(path)):
        raise ValueError("a key has over 200 parts")
    return tomllib.loads(text)


def read_settings(path: Path) -> Settings:
    try:
        data = read_toml(path) if path.exists() else {}
        settings = msgspec.convert(data, Settings)
        _check_known(data, settings)
        _check_values(settings)
    except (*MALFORMED, re.error) as error:
        raise ConfigError(f"task.toml: {str(error).replace('`', '').replace('$.', '')}") from error
    return settings


def _check_known(data: dict[str, Any], known: msgspec.Struct, prefix: str = "") -> None:
    for name, value in data.items():
        key = prefix + name
        if name in known.__struct_fields__:
            if isinstance(table := getattr(known, name), msgspec.Struct):
                _check_known(value, table, f"{key}.")
        elif name.startswith("timeout"):
            raise ValueError(f"unknown key {key}; a time limit is timeout_sec under [agent] or [verifier]")
        elif not prefix and name != "steps":  # the rest of the top level only describes the task
            if close := difflib.get_close_matches(name, known.__struct_fields__, cutoff=0.8):
                raise ValueError(f"unknown key {key}; is it {close[0]}?")
        elif value and key not in _NOT_ENFORCED and _AS_WE_DO.get(key) != value:
            raise ValueError(f"{key} is not supported; notes of your own go under [metadata]")


def _check_values(settings: Settings) -> None:
    agent, verifier, tests = settings.agent, settings.verifier, settings.tests
    modes = {phase.network_mode or settings.environment.mode for phase in (agent, verifier)}
    if other := modes - {"public", "no-network"}:
        raise ValueError(f"network_mode = {other.pop()} is not supported")
    if len(modes) > 1:
        raise ValueError("a verifier.network_mode that differs from the agent's is not supported")
    if agent.user != verifier.user:
        raise ValueError("a verifier.user that differs from agent.user is not supported")
    if bool(settings.workspace.repository) != bool(settings.workspace.commit):
        raise ValueError("workspace.repository and workspace.commit go together")
    if verifier.reward_range and not verifier.reward_range[0] < verifier.reward_range[1]:
        raise ValueError("verifier.reward_range is the lowest reward, then the highest")
    if tests and tests.evidence == "exit" and (tests.must_pass or tests.must_not_fail):
        raise ValueError("tests.evidence = exit cannot show that a named test passed")
    if tests and tests.output:
        re.compile(tests.output)
