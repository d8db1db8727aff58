"""What the settings page saves: ordinary config under `$DSHCONF_HOME`. What the user wrote there is never lost."""

from __future__ import annotations

import itertools
import json
import os
import re
from pathlib import Path

import yaml

from dshconf.config import Composer, escaped
from dshconf.util.errors import ConfigError
from dshconf.util.home import home_patch, private_folder, store_key, stored_keys, write_private
from dshconf.util.text import read_text

PROTOCOLS = {"_chat": "Chat completions", "_responses": "OpenAI Responses", "_messages": "Anthropic Messages"}
_MARK = (
    "# Saved by the web UI, which replaces this file for as long as it holds only these keys and no other comment.\n"
)
_OURS = re.compile(
    re.escape(_MARK) + r'defaults: \[\w+, _self_\]\n(?:(?:name|base_url|key_env|context_window): (?:".*"|\w+)\n){4}'
)
_PICK = re.compile(r"""^model:[ \t]+(?:[\w.-]+|"[\w.-]+"|'[\w.-]+')(?=[ \t]*(?:#.*)?$)""", re.MULTILINE)


def save_provider(composer: Composer, option: str, protocol: str, url: str, model: str, window: int, key: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", option) or yaml.safe_load(option) != option:
        raise ConfigError("the name must be lower-case letters, digits and hyphens, and no YAML word such as null")
    if protocol not in PROTOCOLS or not model:
        raise ConfigError("choose a protocol, and give the model's name")
    path = private_folder("conf", "model") / f"{option}.yaml"
    if option in composer.options("model") and not (path.exists() and _OURS.fullmatch(read_text(path))):
        raise ConfigError(f"there is already a model option {option}, built in or written by hand; choose another name")
    variable = _key_variable(option, url, path) if key else None
    fields = {"name": escaped(model), "base_url": escaped(url), "key_env": variable, "context_window": window}
    lines = (f"{name}: {json.dumps(value, ensure_ascii=False)}\n" for name, value in fields.items())
    _replace(path, f"{_MARK}defaults: [{protocol}, _self_]\n{''.join(lines)}", composer, [f"model={option}"])
    if variable:
        store_key(variable, key)


def _key_variable(option: str, url: str, path: Path) -> str:
    """Sessions record an address with its variable, so a key for a new address gets a new variable."""
    before = yaml.safe_load(read_text(path)) if path.exists() else {}
    if before.get("key_env") and before["base_url"] == escaped(url):
        return str(before["key_env"])
    name = f"DSHCONF_{option.upper().replace('-', '_')}"
    variables = (f"{name}_{number}_KEY" if number > 1 else f"{name}_KEY" for number in itertools.count(1))
    return next(variable for variable in variables if not (variable in stored_keys() or variable in os.environ))


def save_default(composer: Composer, option: str) -> None:
    """Set `model:` in the home patch, and leave each other character of it as it is."""
    if option not in composer.options("model"):
        raise ConfigError(f"model has no option {option!r}")
    composer.compose([])  # the file is sound as it stands
    path, line = _home_patch(), f"model: {json.dumps(option, ensure_ascii=False)}"
    text = read_text(path) if path.exists() else ""
    if _PICK.search(text):
        text = _PICK.sub(lambda _: line, text, count=1)
    elif "model" in (yaml.safe_load(text) or {}):
        raise ConfigError(f"{path} has model settings of your own, so it was left alone; set the default there")
    else:
        text += "\n" * (text[-1:] not in ("", "\n")) + line + "\n"
    _replace(path, text, composer, [])


def default_model(composer: Composer) -> str:
    """The option that the home patch picks, or else the one that `conf/config.yaml` does."""
    if (patch := _home_patch()).exists() and (found := _PICK.search(read_text(patch))):
        return str(yaml.safe_load(found[0])["model"])
    roots = (folder / "config.yaml" for folder in composer.compose(["--no-home-patch"]).folders)
    picks = yaml.safe_load(read_text(next(filter(Path.exists, roots))))["defaults"]
    return next(str(pick["model"]) for pick in picks if isinstance(pick, dict) and "model" in pick)


def _home_patch() -> Path:
    return private_folder() / home_patch().name


def _replace(path: Path, text: str, composer: Composer, overrides: list[str]) -> None:
    """Put the old file back unless the overrides then give a model."""
    path = path.resolve()
    before = path.read_bytes() if path.exists() else None
    write_private(path, text.replace("\n", "\r\n") if b"\r\n" in (before or b"") else text)
    try:
        composer.build(composer.compose(overrides), "model")
    except BaseException:
        if before is None:
            path.unlink()
        else:
            path.write_bytes(before)
        raise
