"""The user's default model, which the home patch picks. What the user wrote there is never lost."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import attrs
import yaml

from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.session.config import Composer, Config, Tree, unsaved
from dshconf.util.errors import ConfigError
from dshconf.util.home import home_patch, private_folder, write_private
from dshconf.util.text import read_text

_OWN = "saved"  # the option that holds a default which differs from every other
_MARK = "# Written by /default, which replaces this file for as long as this line is here.\n"
_PICK = re.compile(  # `model: NAME`, or the same in a defaults list
    r"""(^model:[ \t]+|override /model:[ \t]+)(?:[\w.-]+|"[\w.-]+"|'[\w.-]+')(?=[ \t]*(?:[]},#].*)?$)""", re.MULTILINE
)


def save_model(config: Config) -> str:
    """Make a session's model the default: as its option, or as what it changes in the nearest. Returns the option."""
    composer, model = HydraComposer(), config.saved()["model"]
    changes = {
        name: fields for name in composer.options("model") if (fields := _changes(composer, name, model)) is not None
    }
    if not changes or any(unsaved(model)):
        raise ConfigError(f"this model has a secret header or a class of its own; set it up in {home_patch()}")
    option = min(changes, key=lambda name: len(changes[name]))
    if not changes[option]:
        save_default(composer, option)
        return option
    path = private_folder("conf", "model") / f"{_OWN}.yaml"
    if path.exists() and not read_text(path).startswith(_MARK):
        raise ConfigError(f"{path} is your own, so it was left alone; set the default in {home_patch()}")
    content = {"defaults": [option, "_self_"], **changes[option]}
    with replacing(path, _MARK + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)):
        save_default(composer, _OWN)
    return _OWN


def _changes(composer: Composer, option: str, model: Tree) -> Tree | None:
    """The fields that turn an option into `model`. None if none would, as when it has a header too many."""
    if option == _OWN:
        return None
    try:
        row = composer.compose([f"model={option}"]).saved()["model"]
    except ConfigError:
        return None
    has_more = any(
        isinstance(value, dict) and value.keys() - (model.get(key) or {}).keys() for key, value in row.items()
    )
    if has_more or row["_target_"] != model["_target_"]:
        return None
    return {key: value for key, value in model.items() if row.get(key) != value}


def save_default(composer: Composer, option: str) -> None:
    """Pick the model in the home patch, and leave each other character of it as it is."""
    if option not in composer.options("model"):
        raise ConfigError(f"model has no option {option!r}")
    composer = attrs.evolve(cast(HydraComposer, composer), projects=False)
    composer.compose([])  # the file is sound as it stands
    path, name = private_folder() / home_patch().name, json.dumps(option, ensure_ascii=False)
    text = read_text(path) if path.exists() else ""
    if isinstance((yaml.safe_load(text) or {}).get("model"), dict):
        raise ConfigError(f"{path} has model settings of your own, so it was left alone; set the default there")
    text, count = _PICK.subn(lambda found: found[1] + name, text)
    if not count:
        text += "\n" * (text[-1:] not in ("", "\n")) + f"model: {name}\n"
    with replacing(path, text):
        composer.build(composer.compose([]), "model")
        if (winner := default_model(composer)) != option:
            raise ConfigError(f"{path} leads to {winner} by a pick of your own, which wins; set the default there")


def default_model(composer: Composer, args: Sequence[str] = ()) -> str:
    """The model option that Hydra picks for a command line."""
    picked = cast(HydraComposer, composer).picked(Arguments.parse(args))
    return str(picked.defaults.overrides.known_choices.get("model") or "")


@contextlib.contextmanager
def replacing(path: Path, text: str) -> Iterator[None]:
    """Write the file, and put the old one back if the block fails."""
    path = path.resolve()
    before = path.read_bytes() if path.exists() else None
    write_private(path, text.replace("\n", "\r\n") if b"\r\n" in (before or b"") else text)
    try:
        yield
    except BaseException:
        if before is None:
            path.unlink()
        else:
            path.write_bytes(before)
        raise
