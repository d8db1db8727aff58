"""The words of a command line, sorted into options, bare words and Hydra overrides."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from dshconf.config import FREE_TEXT
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import user_path

_OVERRIDE = re.compile(r"~[\w./@-]+$|(\+{0,2}|~)[\w./@-]+=")
_SWITCHES = {
    "-h": "help",
    "--help": "help",
    "--version": "version",
    "--dump-config": "dump",
    "-m": "multirun",
    "--multirun": "multirun",
    "--no-home-patch": "no-home-patch",
}
_TAKE_A_VALUE = ("--patch", "--profile", "--config-dir", "--like")


@attrs.define
class Arguments:
    overrides: list[str] = attrs.Factory(list)  # in Hydra's grammar
    texts: dict[str, str] = attrs.Factory(dict)  # free text and paths, which bypass that grammar
    words: list[str] = attrs.Factory(list)  # the app, then its operands
    patches: list[Path] = attrs.Factory(list)
    config_dirs: list[Path] = attrs.Factory(list)
    like: str = ""  # a session whose settings a new one takes
    switches: set[str] = attrs.Factory(set)

    @classmethod
    def parse(cls, args: Sequence[str]) -> Arguments:
        parsed, rest = cls(), iter(args)
        for arg in rest:
            key, equals, value = arg.partition("=")
            if arg in _SWITCHES:
                parsed.switches.add(_SWITCHES[arg])
            elif key in _TAKE_A_VALUE:
                parsed._add_option(key, value if equals else next(rest, ""))
            elif arg.startswith("-"):
                raise ConfigError(f"unknown option {key}; {nearest(key, [*_SWITCHES, *_TAKE_A_VALUE])}")
            elif equals and key.lstrip("+") in FREE_TEXT:
                parsed.texts[key.lstrip("+")] = value
            else:
                (parsed.overrides if _OVERRIDE.match(arg) else parsed.words).append(arg)
        return parsed

    def _add_option(self, option: str, value: str) -> None:
        path = user_path(value)
        if not value:
            raise ConfigError(f"{option} needs a value")
        if option == "--profile":
            self.overrides.append(f"profile={value}")
        elif option == "--like":
            self.like = value
        elif option == "--patch":
            self.patches.append(path)
        elif path.is_dir():
            self.config_dirs.append(path)
        else:
            raise ConfigError(f"--config-dir: {path} is not a folder")
