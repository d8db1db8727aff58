"""What the settings page saves: ordinary config under `$DSHCONF_HOME`. What the user wrote there is never lost."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from dshconf.compose.default_model import default_model, replacing
from dshconf.session.config import Composer, Tree, escaped
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, home_patch, private_folder, store_key, stored_keys
from dshconf.util.text import read_text

PROTOCOLS = {"_chat": "Chat completions", "_responses": "OpenAI Responses", "_messages": "Anthropic Messages"}
_MARK = (
    "# Saved by the web UI, which replaces this file for as long as it holds only these keys and no other comment.\n"
)
_OURS = re.compile(
    re.escape(_MARK) + r'defaults: \[\w+, _self_\]\n(?:(?:name|base_url|key_env|context_window): (?:".*"|\w+)\n){4}'
)


def save_provider(composer: Composer, option: str, protocol: str, url: str, model: str, window: int, key: str) -> bool:
    """Without a new key, the old one is kept for the same server. Returns whether it was left with another."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", option) or yaml.safe_load(option) != option:
        raise ConfigError("the name must be lower-case letters, digits and hyphens, and no YAML word such as null")
    if protocol not in PROTOCOLS or not model:
        raise ConfigError("choose a protocol, and give the model's name")
    before = own_provider(option)
    if option in composer.options("model") and not before:
        raise ConfigError(f"there is already a model option {option}, built in or written by hand; choose another name")
    variable = before.get("key_env") if _server(before.get("base_url", "")) == _server(escaped(url)) else None
    if key and not variable:  # sessions record an address with its variable, so a new server gets a new one
        variable = next(name for name in _variables(option) if not (name in stored_keys() or name in os.environ))
    fields = {"name": escaped(model), "base_url": escaped(url), "key_env": variable, "context_window": window}
    lines = (f"{name}: {json.dumps(value, ensure_ascii=False)}\n" for name, value in fields.items())
    private_folder("conf", "model")
    with replacing(_file(option), f"{_MARK}defaults: [{protocol}, _self_]\n{''.join(lines)}"):
        composer.build(composer.compose([f"model={option}"]), "model")
    if variable and key:
        store_key(variable, key)
    return bool(before.get("key_env")) and not variable


def own_provider(option: str) -> Tree:
    """The file of a provider that the page may replace, or an empty tree."""
    text = read_text(path) if re.fullmatch("[a-z0-9-]+", option) and (path := _file(option)).is_file() else ""
    return dict(yaml.safe_load(text)) if _OURS.fullmatch(text) else {}


def remove_provider(composer: Composer, option: str) -> None:
    """Its keys go with it, and so does a `model:` line of the home patch that picks it."""
    if not own_provider(option):
        raise ConfigError(f"{option} is built in or written by hand, so the page does not remove it")
    patch = private_folder() / home_patch().name
    line = rf"""^(?:model|[ \t]*- override /model):[ \t]+["']?{option}["']?[ \t]*(?:(#.*)|\n|\Z)"""
    with contextlib.ExitStack() as stack:
        if patch.exists() and re.search(line, text := read_text(patch), re.MULTILINE):
            text = re.sub(line, r"\1", text, flags=re.MULTILINE)
            if (yaml.safe_load(text) or {}).get("defaults", []) is None:  # that was the list's only entry
                text = re.sub("^defaults:", "defaults: []", text, flags=re.MULTILINE)
            stack.enter_context(replacing(patch, text))
        if default_model(composer) == option:
            raise ConfigError(f"{option} is the default; make another the default first")
    _file(option).unlink()
    others = "".join(map(read_text, _file(option).parent.glob("*.y*ml")))
    for variable in itertools.islice(_variables(option), len(stored_keys()) + 1):
        if variable not in others:
            remove_key(variable)


def remove_key(variable: str) -> None:
    """The name stays, so that no later key takes it and goes to the address in an older session."""
    if variable in stored_keys():
        store_key(variable, "")


def _file(option: str) -> Path:
    return home() / "conf" / "model" / f"{option}.yaml"


def _server(url: str) -> list[str]:
    """The scheme, the host and the port."""
    return url.lower().split("/")[:3]


def _variables(option: str) -> Iterator[str]:
    name = f"DSHCONF_{option.upper().replace('-', '_')}"
    return (f"{name}_{number}_KEY" if number > 1 else f"{name}_KEY" for number in itertools.count(1))
