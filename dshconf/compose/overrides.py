"""Overrides in Hydra's grammar, and the files that Hydra picks for them."""

from __future__ import annotations

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose.hydra_private import DefaultsList, create_defaults_list, with_value
from dshconf.compose.sources import ALWAYS, GROUPS, HOME_PATCH, LIST_GROUPS, PROJECT_PATCH, Repository
from dshconf.session.config import escaped
from dshconf.util.errors import ConfigError, nearest

_PLAIN = re.compile(r"([a-z]\w*(?:\.[a-z]\w*)*)=(?:(0|[1-9]\d{0,17})|(?!(?i:inf|nan)$)[a-zA-Z/][\w./:-]*)", re.ASCII)
_CONSTANTS = {"null": None, "true": True, "false": False}


def parse_override(text: str) -> Override:
    """Read one override in Hydra's grammar. A plain value that the grammar rejects is taken as literal text."""
    key, _, value = text.partition("=")
    if plain := _PLAIN.fullmatch(text):  # most are, and Hydra's parser is slow to warm up
        element = int(value) if plain[2] else _CONSTANTS.get(value.lower(), value)
        return Override(OverrideType.CHANGE, key, ValueType.ELEMENT, element, input_line=text)
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except RecursionError as error:
        raise ConfigError(f"the value of {key} is nested too deeply") from error
    except OverrideParseException as error:
        if re.fullmatch(r"""\[[^][{}'"]*\]""", value):  # a list of paths or of words in another script
            items = [escaped(item.strip()) for item in value[1:-1].split(",")]
            return with_value(parse_override(f"{key}=[]"), items, text)
        if not value or re.match(r"""[\[{'"]|\w+\(""", value):
            raise ConfigError(f"cannot read {text}: {str(error).partition(chr(10))[0]}") from error
    return with_value(parse_override(f"{key}=x"), escaped(value), text)


def pick(repository: Repository, overrides: list[Override], files: list[str]) -> DefaultsList:
    """Let Hydra choose the option of each group. Patch files join the `patch` group, after the named patches."""
    others: list[Override] = []
    lists: dict[str, list[str]] = {}
    added: dict[str, list[str]] = {}
    for change in overrides:
        key = change.key_or_group
        if change.is_sweep_override():
            raise ConfigError(f"{change.input_line} has several values: add -m to sweep, or write [a,b] or \"'a,b'\"")
        if change.is_add() and key in GROUPS and key not in LIST_GROUPS:
            raise ConfigError(f"{key} takes one option; write {str(change.input_line)[1:]}")
        if key == "experiment" and not repository.group_exists(key):
            raise ConfigError("no config folder has an experiment/ folder; name the one above it with --config-dir")
        if change.is_delete() and key in LIST_GROUPS:
            raise ConfigError(f"to drop a row write ~tools.ID or ~plugins.ID; to pick others, {key}=[...]")
        if key not in LIST_GROUPS or isinstance(value := change.value(), dict):
            others.append(change)
        else:
            names = [*map(str, value if isinstance(value, list) else [value])]
            if change.is_add():
                added.setdefault(key, []).extend(names)
            else:
                lists[key] = names
    own, named = len({HOME_PATCH, PROJECT_PATCH} & {*files}), [*lists.get("patch", ()), *added.pop("patch", ())]
    paths = [path.removeprefix("patch/") for path in files]
    lists["patch"] = [*paths[:own], *named, *paths[own:]]
    if added:  # Hydra would let the profile's list replace what `+` adds
        plain = [change for change in others if not change.package]  # a group at a package may be an added option's
        picked = _defaults(repository, plain, lists).overrides.override_choices
        for key, names in added.items():
            before = picked.get(key) or []
            lists[key] = [before, *names] if isinstance(before, str) else [*before, *names]
    return _defaults(repository, others, lists)


def _defaults(repository: Repository, others: list[Override], lists: dict[str, list[str]]) -> DefaultsList:
    overrides = others[:]
    for key, names in lists.items():
        once = [name for name in dict.fromkeys(names) if key != "bundle" or name not in ALWAYS]
        overrides.append(Override(OverrideType.CHANGE, key, ValueType.ELEMENT, once))
    try:
        return create_defaults_list(repository, repository.primary, overrides, prepend_hydra=False, skip_missing=False)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        advice = nearest(name, repository.options(group))
        if error.missing_cfg_file == repository.primary:
            raise ConfigError(f"--config-name: no config folder holds {name}.yaml; {advice}") from error
        patched = (repository.content(f"patch/{patch}").get("tools") for patch in lists["patch"])
        if group == "tools" and any(isinstance(rows, dict) and name in rows for rows in patched):
            advice = f"its patch adds it. ~tools.{name} drops it, and -m 'tools.{name}=null,{{}}' tries both ways"
        raise ConfigError(f"{group} has no option {name!r}; {advice}") from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise ConfigError(first_lines(error)) from error


def first_lines(error: BaseException) -> str:
    """The part of one of Hydra's errors that names the cause."""
    return " ".join(" ".join(str(error).strip().split("\n")[:2]).split())
