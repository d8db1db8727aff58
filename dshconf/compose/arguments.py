"""A command line, sorted into options, operands and Hydra overrides."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import attrs
from hydra.core.override_parser.types import Quote, QuotedString

from dshconf.session.config import FREE_TEXT, escaped
from dshconf.session.overrides import CHOICES, TAKE_A_VALUE, spelled_out
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import user_path

_OVERRIDE = re.compile(r"~[\w./@-]+$|(\+{0,2}|~)[\w./@-]+=")
_BARE_COMMAND = re.compile(r"verify=(?!(null|'([^'\\]|\\.)*')?$).*", re.DOTALL)  # not yet in Hydra's quotes
_ID = re.compile(r"[0-9a-f]+")
_SWITCHES = {
    "-h": "help",
    "--help": "help",
    "--hydra-help": "hydra-help",
    "--version": "version",
    "--dump-config": "dump",
    "--resolve": "resolve",  # the tree is always resolved
    "-m": "multirun",
    "--multirun": "multirun",
    "--no-home-patch": "no-home-patch",
    "--no-implied-bundles": "no-implied-bundles",
}
OPTIONS = [name for name in (*_SWITCHES, *TAKE_A_VALUE) if name.startswith("--")]


@attrs.define(eq=False, repr=False)
class Arguments:
    """The parts of a command line."""

    overrides: list[str] = attrs.Factory(list)  # in Hydra's grammar
    hydra: list[str] = attrs.Factory(list)  # the overrides of Hydra's own settings
    texts: dict[str, str] = attrs.Factory(dict)  # free text and paths, which bypass that grammar
    operands: list[str] = attrs.Factory(list)  # the command, then its own
    patches: list[Path] = attrs.Factory(list)
    config_dirs: list[Path] = attrs.Factory(list)
    options: dict[str, str] = attrs.Factory(dict)  # the other options that take a value, such as `--like`
    switches: set[str] = attrs.Factory(set)

    @classmethod
    def parse(cls, args: Sequence[str]) -> Arguments:
        parsed = cls()
        for arg in spelled_out(args):
            key, equals, value = arg.partition("=")
            if arg in _SWITCHES:
                parsed.switches.add(_SWITCHES[arg])
            elif key in TAKE_A_VALUE:
                parsed._add_option(key, value)
            elif arg.startswith("--") and (name := key[2:].replace("-", "_")) in FREE_TEXT:
                raise ConfigError(f"unknown option {key}; write {name}={value or '...'}")
            elif arg.startswith("-"):
                raise ConfigError(f"unknown option {key}; {nearest(key, OPTIONS)}")
            elif equals and key.lstrip("+") in FREE_TEXT:
                parsed.texts[key.lstrip("+")] = value
            elif equals and (key.removeprefix("app.") == "question" or _BARE_COMMAND.fullmatch(arg)):  # free text too
                parsed.overrides.append(f"{key}={QuotedString(escaped(value), Quote.single).with_quotes()}")
            elif key.lstrip("+") == "model.session" and _ID.fullmatch(value):  # 123e45678901 is no number
                parsed.overrides.append(f"{key}='{value}'")
            elif not _OVERRIDE.match(arg):
                parsed.operands.append(arg)
            else:
                (parsed.hydra if key.lstrip("+~").startswith(("hydra.", "hydra/")) else parsed.overrides).append(arg)
        return parsed

    def _add_option(self, option: str, value: str) -> None:
        if not value:
            raise ConfigError(f"{option} needs a value")
        if option in CHOICES and value not in CHOICES[option]:
            raise ConfigError(f"{option} cannot be {value!r}; {nearest(value, CHOICES[option])}")
        if option == "--profile":
            self.overrides.append(f"profile={value}")
        elif option == "--patch":
            self.patches.append(user_path(value))
        elif option != "--config-dir":
            self.options[option] = value
        elif (path := user_path(value)).is_dir():
            self.config_dirs.append(path)
        else:
            raise ConfigError(f"--config-dir: {path} is not a folder")
