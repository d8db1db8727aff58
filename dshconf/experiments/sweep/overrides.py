"""A sweep's command line: the words for Hydra itself, the swept ones, and those that every variant shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString

from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import parse_override
from dshconf.config import escaped
from dshconf.experiments.sweep.variants import SWEEP_KEYS
from dshconf.util.errors import ConfigError

_YAML_SPELLING = {"True": "true", "False": "false", "None": "null"}


@attrs.frozen
class Words:
    given: tuple[str, ...]
    hydra: list[str]
    swept: dict[str, Override]  # by word

    @classmethod
    def parse(cls, args: Sequence[str]) -> Words:
        arguments = Arguments.parse([*map(_literal, args)])
        if bare := [word for word in arguments.words if word != "sweep"]:
            raise ConfigError(f"a sweep takes no command or bare word, but got {bare[0]!r}; a task is task='...'")
        hydra = [word for word in arguments.overrides if word.lstrip("+~").startswith(("hydra.", "hydra/"))]
        changes = {word: parse_override(word) for word in arguments.overrides if word in args and word not in hydra}
        swept = {word: change for word, change in changes.items() if change.is_sweep_override()}
        if swept and not ("multirun" in arguments.switches or arguments.words):
            raise ConfigError(f"{next(iter(swept))} has several values: add -m to sweep, or write [a,b]")
        for word, change in swept.items():
            if [other.key_or_group for other in changes.values()].count(change.key_or_group) > 1 and "+" not in word:
                raise ConfigError(f"{change.key_or_group} is swept, so it can be given only once")
        return cls(tuple(args), hydra, swept)

    def first(self) -> dict[str, str]:
        """The first value of each key that lists its values. A shared word may fit only the listed options."""
        listed = (change for change in self.swept.values() if isinstance(change.value(), ChoiceSweep))
        return {change.get_key_element(): next(change.sweep_string_iterator()) for change in listed}

    def args(self, values: Mapping[str, str]) -> list[str]:
        """The words of one variant. A swept key with no value is left out, and a value stands where its key did."""
        rest, args = dict(values), []
        for word in self.given:
            if word in self.swept:
                if (key := self.swept[word].get_key_element()) in rest:
                    args.append(f"{key}={rest.pop(key)}")
            elif word not in (*self.hydra, "-m", "--multirun", "sweep"):
                args.append(_literal(word))
        return [*(f"{key}={value}" for key, value in rest.items()), *args, "app=sweep"]


def _literal(word: str) -> str:
    """A shell command is full of what Hydra would read as lists, sweeps and interpolations."""
    key, _, command = word.partition("=")
    if key not in ("verify", "app.verify"):
        return word
    return f"{key}={QuotedString(escaped(command), Quote.single).with_quotes()}"


def values_of(overrides: Sequence[str]) -> dict[str, str]:
    """The keys and values of a job, spelt the same whichever sweeper chose them."""
    pairs = (word.partition("=") for word in overrides)
    return {key: _YAML_SPELLING.get(value, value) for key, _, value in pairs}


def check_sweepable(key: str, app_fields: Sequence[str]) -> None:
    if key.lstrip("+~").partition(".")[0] in (*SWEEP_KEYS, *app_fields):
        raise ConfigError(f"{key} belongs to the whole sweep, so it takes one value")
