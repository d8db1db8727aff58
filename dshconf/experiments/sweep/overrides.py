"""A sweep's command line: the overrides for Hydra itself, the swept ones, and those that every variant shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString

from dshconf.compose import hydra_node
from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.compose.overrides import parse_override
from dshconf.experiments.sweep.variants import SWEEP_KEYS
from dshconf.session.config import escaped
from dshconf.session.overrides import key_of
from dshconf.util.errors import ConfigError

_YAML_SPELLING = {"True": "true", "False": "false", "None": "null"}
_DIR = "hydra.sweep.dir"


@attrs.frozen
class SweepOverrides:
    """The overrides of a sweep, by whom they are for."""

    given: tuple[str, ...]
    hydra: list[str]  # also those that the files' `hydra:` blocks amount to
    swept: dict[str, Override]  # by their text
    out: str | None = None  # from `hydra.sweep.dir`
    command: str = "sweep"  # the app whose settings the overrides may name

    @classmethod
    def parse(cls, args: Sequence[str], command: str = "sweep") -> SweepOverrides:
        arguments = Arguments.parse([*map(_literal, args)])
        if bare := [operand for operand in arguments.operands if operand != command]:
            raise ConfigError(f"a sweep takes no command or operand, but got {bare[0]!r}; a task is task='...'")
        changes = {text: parse_override(text) for text in arguments.overrides if text in args}
        swept = {text: change for text, change in changes.items() if change.is_sweep_override()}
        if swept and not ("multirun" in arguments.switches or arguments.operands or "hydra.mode=MULTIRUN" in args):
            raise ConfigError(f"{next(iter(swept))} has several values: add -m to sweep, or write [a,b]")
        for text, change in swept.items():
            if [other.key_or_group for other in changes.values()].count(change.key_or_group) > 1 and "+" not in text:
                raise ConfigError(f"{change.key_or_group} is swept, so it can be given only once")
        shared = attrs.evolve(arguments, overrides=[text for text in arguments.overrides if text not in swept])
        layers = HydraComposer().picked(shared)
        parsed = cls(tuple(args), [*hydra_node.from_files(layers), *arguments.hydra], swept, command=command)
        if "out" in arguments.texts and _DIR in map(key_of, arguments.hydra):
            raise ConfigError(f"give out= or {_DIR}=, not both")
        if "out" in arguments.texts or _DIR not in map(key_of, parsed.hydra):
            return parsed
        node = hydra_node.HydraLoader(layers.repository.folders).load(parsed.hydra)
        first = {key: value for key, value in parsed.first().items() if value != "_default_"}
        return attrs.evolve(parsed, out=hydra_node.value_at(_DIR, node, HydraComposer().compose(parsed.args(first))))

    def first(self) -> dict[str, str]:
        """The first value of each key that lists its values. A shared override may fit only the listed options."""
        listed = (change for change in self.swept.values() if isinstance(change.value(), ChoiceSweep))
        return {change.get_key_element(): next(change.sweep_string_iterator()) for change in listed}

    def args(self, values: Mapping[str, str]) -> list[str]:
        """The arguments of one variant. A swept key with no value is left out, and a value stands where its key did."""
        rest, args = dict(values), [f"out={self.out}"] if self.out else []
        for text in self.given:
            if text in self.swept:
                if (key := self.swept[text].get_key_element()) in rest:
                    args.append(f"{key}={rest.pop(key)}")
            elif text not in (*self.hydra, "-m", "--multirun", self.command):
                args.append(_literal(text))
        if "bundle" in map(key_of, [*values, *self.swept]):  # a variant that lacks a guard is meant to
            args.append("--no-implied-bundles")
        return [*(f"{key}={value}" for key, value in rest.items()), *args, f"app={self.command}"]


def _literal(override: str) -> str:
    """A shell command is full of what Hydra would read as lists, sweeps and interpolations."""
    key, _, command = override.partition("=")
    if key not in ("verify", "app.verify"):
        return override
    return f"{key}={QuotedString(escaped(command), Quote.single).with_quotes()}"


def values_of(overrides: Sequence[str]) -> dict[str, str]:
    """The keys and values of a job, spelt the same whichever sweeper chose them."""
    pairs = (override.partition("=") for override in overrides)
    return {key: _YAML_SPELLING.get(value, value) for key, _, value in pairs}


def check_sweepable(key: str, app_fields: Sequence[str]) -> None:
    if key.lstrip("+~").partition(".")[0] in (*SWEEP_KEYS, *app_fields):
        raise ConfigError(f"{key} belongs to the whole sweep, so it takes one value")
