"""Hydra picks the files; they are merged in the documented order, then OmegaConf resolves the result."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dshconf.compose import merge
from dshconf.compose.arguments import Arguments
from dshconf.compose.build import build
from dshconf.compose.recorded import Recorded, over_recorded, with_secrets
from dshconf.compose.sources import ALWAYS, BUILT_IN, HOME_PATCH, LAYER_GROUPS, ROOT, Repository
from dshconf.config import FREE_TEXT, Config, Tree, escaped
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.home import home, home_patch
from dshconf.util.text import user_path

_REQUIRED = ("app", "model", "world", "permissions", "limits", "tools", "plugins", "output")
_LIST_GROUPS = ("tools", "bundle", "patch")


@attrs.frozen
class HydraComposer:
    config_dirs: tuple[Path, ...] = ()

    def compose(self, args: Sequence[str]) -> Config:
        arguments = Arguments.parse(args)
        files = _home_patch(arguments) | {f"patch/@{number}": path for number, path in enumerate(arguments.patches)}
        repository = self._repository(arguments.config_dirs, files)
        if arguments.words and arguments.words[0] not in (apps := repository.options("app")):
            word = arguments.words[0]
            raise ConfigError(f"unknown command {word!r}; {nearest(word, apps)}\nA task is given as task='...'.")
        overrides = [
            parse_override(text) for text in [*(f"app={w}" for w in arguments.words[:1]), *arguments.overrides]
        ]
        texts, patched = arguments.texts, [path.parent for path in reversed(arguments.patches)]
        if len(arguments.words) > 1 and (key := repository.header(f"app/{arguments.words[0]}", "operand")):
            texts[key] = arguments.words[1]
        if not (texts.get("resume") or texts.get("fork") or arguments.like):
            defaults = _pick(repository, overrides, list(files))
            tree = _finished(_merge_layers(repository, defaults), repository, defaults, texts)
            if not (tree["resume"] or tree["fork"]):
                folders = [*(path.parent for path in reversed(files.values())), *repository.folders]
                return Config(tree, tuple(args), tuple(dict.fromkeys(folders)))
            texts |= {key: tree[key] for key in ("resume", "fork") if tree[key]}  # a patch named the session

        recorded = Recorded.named_by(texts | {"--like": arguments.like})
        # A recorded folder may be a patch's, in the workspace, so its options must not shadow any others.
        blank = Repository([*self._folders(arguments.config_dirs), *recorded.folders], files, blank=True)
        tree = _continued(recorded, blank, overrides, list(files), texts | recorded.reference)
        kept = [path for path in recorded.config.folders if path in recorded.folders or path in repository.folders]
        newer = [*patched, *(path for path in repository.folders if path not in kept)]
        folders = [*(path for path in newer if path != BUILT_IN), *kept, BUILT_IN]
        return with_secrets(Config(tree, tuple(args), tuple(dict.fromkeys(folders))), self._standing(arguments))

    def _standing(self, arguments: Arguments) -> Iterator[Tree]:
        """What the user's saved settings give: by default, then with each model."""
        for picks in ([], *([f"model={name}"] for name in self.options("model"))):
            repository = self._repository(arguments.config_dirs, _home_patch(arguments))
            with contextlib.suppress(ConfigError):
                defaults = _pick(repository, [*map(parse_override, picks)], list(repository.files))
                yield _resolved(_merge_layers(repository, defaults))

    def refuse_unused(self, config: Config) -> None:
        """Refuse a setting for a plugin that is off. `compose` lets it pass, as it may suit another variant."""
        for word in Arguments.parse(config.args).overrides:
            found = re.match(r"\+*(plugins\.([\w-]+))\.", word)
            if found and found[2] not in config["plugins"] and f"~{found[1]}" not in config.args:
                repository = self._repository([], {})
                if bundles := [b for b in repository.options("bundle") if found[1] in repository.rows("bundle", [b])]:
                    remedy = " or ".join(f"+bundle=[{bundle}]" for bundle in bundles)
                    raise ConfigError(f"{word.partition('=')[0]} is for a plugin that is off; add {remedy}")

    def options(self, group: str) -> list[str]:
        return self._repository([], {}).options(group)

    def build(self, config: Config, key: str) -> Any:
        row = functools.reduce(lambda node, part: node.get(part) or {}, key.split("."), config.tree)
        if not isinstance(row, dict) or "_target_" not in row:
            raise ConfigError(f"{key} must be a row with a _target_")
        return build(row, key, config.folders)

    def _repository(self, more: list[Path], files: dict[str, Path]) -> Repository:
        return Repository(self._folders(more), files)

    def _folders(self, more: list[Path]) -> list[Path]:
        folders = [*reversed(more), *reversed(self.config_dirs), home() / "conf", BUILT_IN]
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _home_patch(arguments: Arguments) -> dict[str, Path]:
    path = home_patch()
    return {HOME_PATCH: path} if path.exists() and "no-home-patch" not in arguments.switches else {}


def _finished(tree: Tree, repository: Repository, defaults: DefaultsList, texts: dict[str, str]) -> Tree:
    for change in defaults.config_overrides:
        merge.override(tree, change, _KnownRows(repository))
    for key in _REQUIRED:
        if key not in tree or isinstance(tree[key], dict) != (key != "output"):
            group = f"; pick one with {key}=NAME" if repository.group_exists(key) else ""
            raise ConfigError(f"{key} cannot be {repr(tree[key]) if key in tree else 'removed'}{group}")
    return _resolved(tree | texts)


def _continued(
    recorded: Recorded, blank: Repository, overrides: list[Override], files: list[str], texts: dict[str, str]
) -> Tree:
    """A recorded tree under this command line's own picks, patches and overrides."""
    defaults = _pick(blank, overrides, files)
    replacing = [change for change in overrides if not (change.is_add() and change.key_or_group in _LIST_GROUPS)]
    picks = set(_pick(blank, replacing, files).overrides.override_choices)
    options = [str(entry.config_path).partition("/") for entry in defaults.defaults]
    wanted = {row for group, _, name in options if group in ("tools", "bundle") for row in blank.rows(group, [name])}
    return _finished(_merge_layers(blank, defaults, recorded.layer(picks, blank, wanted)), blank, defaults, texts)


def parse_override(text: str) -> Override:
    """Read one override in Hydra's grammar. A plain value that the grammar rejects is taken as literal text."""
    key, _, value = text.partition("=")
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except RecursionError as error:
        raise ConfigError(f"the value of {key} is nested too deeply") from error
    except OverrideParseException as error:
        if re.fullmatch(r"""\[[^][{}'"]*\]""", value):  # a list of paths or of words in another script
            literal = parse_override(f"{key}=[]")
            literal._value, literal.input_line = [escaped(item.strip()) for item in value[1:-1].split(",")], text
            return literal
        if not value or re.match(r"""[\[{'"]|\w+\(""", value):
            raise ConfigError(f"cannot read {text}: {str(error).partition(chr(10))[0]}") from error
    literal = parse_override(f"{key}=x")
    literal._value, literal.input_line = escaped(value), text
    return literal


def _pick(repository: Repository, overrides: list[Override], files: list[str]) -> DefaultsList:
    """Let Hydra choose the option of each group. Patch files join the `patch` group, after the named patches."""
    others: list[Override] = []
    lists: dict[str, list[str]] = {}
    added: dict[str, list[str]] = {}
    for change in overrides:
        key = change.key_or_group
        if change.is_sweep_override():
            raise ConfigError(f"{change.input_line} has several values: add -m to sweep, or write [a,b] or \"'a,b'\"")
        if change.is_add() and key not in _LIST_GROUPS and repository.group_exists(key):
            raise ConfigError(f"{key} takes one option; write {str(change.input_line)[1:]}")
        if change.is_delete() and key in _LIST_GROUPS:
            raise ConfigError(f"to drop a row write ~tools.ID or ~plugins.ID; to pick others, {key}=[...]")
        if key not in _LIST_GROUPS or isinstance(value := change.value(), dict):
            others.append(change)
        else:
            names = [*map(str, value if isinstance(value, list) else [value])]
            if change.is_add():
                added.setdefault(key, []).extend(names)
            else:
                lists[key] = names
    own, named = int(HOME_PATCH in files), [*lists.get("patch", ()), *added.pop("patch", ())]
    paths = [path.removeprefix("patch/") for path in files]
    lists["patch"] = [*paths[:own], *named, *paths[own:]]
    if added:  # Hydra would let the profile's list replace what `+` adds
        picked = _defaults(repository, others, lists).overrides.override_choices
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
        return create_defaults_list(repository, "config", overrides, prepend_hydra=False, skip_missing=False)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        advice = nearest(name, repository.options(group))
        patched = (repository.content(f"patch/{patch}").get("tools") for patch in lists["patch"])
        if group == "tools" and any(isinstance(rows, dict) and name in rows for rows in patched):
            advice = f"its patch adds it. ~tools.{name} drops it, and -m 'tools.{name}=null,{{}}' tries both ways"
        raise ConfigError(f"{group} has no option {name!r}; {advice}") from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise ConfigError(" ".join(str(error).split("\n")[:2])) from error


def _merge_layers(repository: Repository, defaults: DefaultsList, recorded: Tree | None = None) -> Tree:
    def rank(path: str | None) -> int:
        group = str(path).partition("/")[0]
        return LAYER_GROUPS.index(group) if group in LAYER_GROUPS else -1

    tree: Tree = {}
    known = _KnownRows(repository)
    entries = dict.fromkeys((str(entry.config_path), entry.package) for entry in defaults.defaults)
    for path, package in sorted(entries, key=lambda entry: rank(entry[0])):
        layer = repository.contents[path]
        for key in reversed(package.split(".") if package else []):
            layer = {key: layer}
        if recorded is not None:
            layer = over_recorded(layer, "config" if path in ROOT else path, recorded, tree)
        if rank(path) >= 0:
            try:
                layer = merge.checked(_without_outvoted(layer, path, defaults), tree, known)
            except ConfigError as error:
                raise ConfigError(f"{repository.files[path]}: {error}") from None
        merge.merge(tree, layer)
    return tree


def _without_outvoted(layer: Tree, path: str, defaults: DefaultsList) -> Tree:
    """Drop the fields that would undo a model, a permission preset or a tool picked elsewhere."""
    picks, layer = defaults.overrides.override_metadata, dict(layer)
    is_standing = path == HOME_PATCH or path.startswith("profile/")
    if is_standing and "model" in picks and picks["model"].containing_config_path != path:
        layer.pop("model", None)  # or one provider's key could go to the address saved for another
    if "permissions" in picks and picks["permissions"].external_override and layer.get("permissions"):
        layer["permissions"] = {key: value for key, value in layer["permissions"].items() if key != "mode"}
    if "tools" in picks and picks["tools"].external_override and is_standing and isinstance(layer.get("tools"), dict):
        named = defaults.overrides.override_choices["tools"] or ()
        layer["tools"] = {name: row for name, row in layer["tools"].items() if row is not None or name not in named}
    return layer


@attrs.frozen
class _KnownRows:
    """The rows that some tool or bundle option defines. Read only when a patch names a row that is not selected."""

    repository: Repository

    def __iter__(self) -> Iterator[str]:
        yield from (f"tools.{name}" for name in self.repository.get_group_options("tools"))
        yield from self.repository.rows("bundle")

    def __contains__(self, key: object) -> bool:
        return any(key == row for row in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _resolved(tree: Tree) -> Tree:
    texts = {key: None if tree.get(key) is None else str(tree[key]) for key in FREE_TEXT}
    texts["workspace"] = str(user_path(texts["workspace"] or ".").resolve())
    visible = tree | {key: text and escaped(text) for key, text in texts.items()} | {"task": None}
    try:
        # Building OmegaConf nodes is slow, and most trees have nothing to resolve.
        if "${" in repr(visible):
            visible = OmegaConf.to_container(OmegaConf.create(visible), resolve=True)  # type: ignore[assignment]
    except OmegaConfBaseException as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"{error.full_key}: {reason} (write \\${{ for a literal ${{)") from error
    return visible | texts
