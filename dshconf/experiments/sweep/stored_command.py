"""A sweep's command and settings as they are stored and shown: without their secrets."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dshconf.compose.overrides import parse_override
from dshconf.session.config import FREE_TEXT, NOT_SAVED, Config, Tree, mapped
from dshconf.util.errors import ConfigError
from dshconf.util.secret_detection import Found, in_variable

LEFT_OUT = "_not_saved_"  # a word that Hydra's grammar takes anywhere
_SHORTEST_CREDENTIAL = 8


def without_secrets(command: Sequence[str]) -> list[str]:
    return [_masked(text) for text in command]


def masked_text(text: str, command: Sequence[str]) -> str:
    """Text, such as a request, without the secrets that this command names."""
    return _replaced(text, (found for each in command for found in _secrets(each) if found.value in each))


def masked_settings(settings: Tree) -> Tree:
    """Settings by dotted key, without the secrets that their names or forms give away."""

    def masked(key: str, text: str) -> str:
        return text if "${" in text else _replaced(text, in_variable(key.rpartition(".")[2], text))

    return {key: mapped(node, functools.partial(masked, key)) for key, node in settings.items()}


def refuse_swept_secret(key: str, value: str) -> None:
    """A swept value names its variant in every file of the results."""
    if any(found.before + found.value + found.after in value for found in _secrets(f"{key}={value}", by_name=True)):
        advice = "put each in a variable, and sweep '${oc.env:ONE},${oc.env:OTHER}'"
        raise ConfigError(f"a value of {key} holds a secret, which the results would show; {advice}")


def refuse_lacking(stored: Sequence[str], overrides: Sequence[str]) -> list[str]:
    """The stored overrides that these do not give again. Only the agent's model can do without its secret."""
    again = {_key(text) for text in overrides}
    kept = [text for text in stored if LEFT_OUT not in text or _key(text) not in again]
    if lacking := [_key(text) for text in kept if LEFT_OUT in text and _key(text).split(".")[0] != "model"]:
        raise ConfigError(f"{lacking[0]} held a secret, which the sweep did not store; give {lacking[0]}= again")
    return kept


def _key(text: str) -> str:
    return text.partition("=")[0].lstrip("+").removeprefix("app.")


def _masked(text: str) -> str:
    key, equals, value = text.partition("=")
    return key + equals + _replaced(value, _secrets(text))


def _replaced(text: str, secrets: Iterable[Found]) -> str:
    for found in sorted(secrets, key=lambda found: -len(found.value)):
        text = text.replace(found.before + found.value + found.after, found.before + LEFT_OUT + found.after)
    return text


def _secrets(text: str, by_name: bool = False) -> Iterator[Found]:
    """Those of the environment, and those that the override's own keys or form give away."""
    for name, value in os.environ.items():
        yield from in_variable(name, value)
    key, _, spelled = text.partition("=")
    yield from in_variable("", spelled)
    if key.lstrip("+") in FREE_TEXT:
        return
    try:
        change = parse_override(text)
    except ConfigError:  # an option, or a shell command
        return
    for path, value in _leaves(change.key_or_group.split("."), None if change.is_sweep_override() else change.value()):
        if "${" in value:  # it names a variable, whose value is not here
            continue
        parent, name = ["", *path][-2:]
        found = [*in_variable(name, value)]
        is_credential = Config({"": {parent: {name: value}}}).saved()[""][parent][name] == NOT_SAVED
        if is_credential and (found or (not by_name and len(value) >= _SHORTEST_CREDENTIAL)):
            found = [Found(value, name)]
        for each in found:
            yield each
            if each.value not in spelled and each.value == value:  # it was spelled with escapes
                yield Found(spelled, name)


def _leaves(path: list[str], node: Any) -> Iterator[tuple[list[str], str]]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves([*path, str(name)], child)
    elif isinstance(node, list):
        for before, child in zip([None, *node], node, strict=False):  # `--token VALUE` is named by its option
            is_option = isinstance(before, str) and before.startswith("--") and "=" not in before
            yield from _leaves([*path, before[2:]] if is_option and before else path, child)
    elif isinstance(node, str):
        yield path, node
