"""A tree to YAML and back."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from dshconf.compose.hydra_private import get_omega_conf_dumper, get_yaml_loader
from dshconf.session.config import FREE_TEXT, Tree
from dshconf.util.errors import MALFORMED, ConfigError

DEEPEST = 50
MOST_VALUES = 200_000

_LAYOUT = r"(?m)^[ \xa0]*(?:-[ \xa0]+)*(?:[\w.@/-]+:[ \xa0]+)?"  # a line up to its value


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """OmegaConf's dialect of YAML on libyaml's parser, which is ten times faster."""

    yaml_implicit_resolvers = get_yaml_loader().yaml_implicit_resolvers

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag == self.DEFAULT_SCALAR_TAG and isinstance(node, yaml.ScalarNode):
            return node.value  # most nodes are text, which needs no constructor
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if key.value in FREE_TEXT and key.start_mark.column == 0 and isinstance(value, yaml.ScalarNode):
                value.tag = value.tag if value.tag.endswith(":null") else self.DEFAULT_SCALAR_TAG  # `task: no` is text
        return super().construct_mapping(node, deep)


def as_yaml(tree: Tree) -> str:
    return yaml.dump(tree, Dumper=get_omega_conf_dumper(), sort_keys=False, allow_unicode=True, width=120)


def parse(text: str, path: Path, is_built_in: bool = False) -> Tree:
    if "\xa0" in text:  # copied from a web page; YAML would take such a space for part of a key
        text = re.sub(_LAYOUT, lambda found: found[0].replace("\xa0", " "), text)
    try:
        if not is_built_in:
            _refuse_huge(text)
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = "\t" in "".join(text.split("\n")[line - 1 : line])
        raise ConfigError(f"{path}, line {line}: {error.problem}{'; indent with spaces' * tabbed}") from error
    except (yaml.YAMLError, *MALFORMED) as error:
        raise ConfigError(f"{path}: {' '.join(str(error).split())}") from error
    if not isinstance(data, dict | None):
        raise ConfigError(f"{path} must hold a mapping of keys to values")
    return data or {}


def _refuse_huge(text: str) -> None:
    """Before anything is built: deep nesting overflows the parser's stack, and aliases multiply."""
    total, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MOST_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > DEEPEST or total > MOST_VALUES:
            problem = f"a config file may have {DEEPEST} levels and {MOST_VALUES:,} values, aliases counted"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
