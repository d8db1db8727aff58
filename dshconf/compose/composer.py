"""Hydra picks the files; they are merged in the documented order, then OmegaConf resolves the result."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
from hydra.core.override_parser.types import Override

from dshconf.compose import project, unused
from dshconf.compose.arguments import Arguments
from dshconf.compose.build import build
from dshconf.compose.layers import Layers, resolved
from dshconf.compose.overrides import parse_override, pick
from dshconf.compose.recorded import Recorded
from dshconf.compose.sources import BUILT_IN, HOME_PATCH, LIST_GROUPS, PROJECT_PATCH, Repository
from dshconf.session.config import Config, Tree, with_secrets
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.home import home, home_patch


@attrs.frozen(repr=False)
class HydraComposer:
    """The composer of the command line and the API. With a `base`, overrides apply to that tree, not to `conf/`."""

    config_dirs: tuple[Path, ...] = ()
    base: Config | None = None
    projects: bool = False  # a new session gets its project's trusted settings. No sweep's composer has this
    _project: Path | None = None  # the trusted copy that is being composed

    def compose(self, args: Sequence[str]) -> Config:
        return self.composed(args)[0]

    def composed(self, args: Sequence[str]) -> tuple[Config, Layers]:
        """The config and the files that made it."""
        config, layers = self._guarded(arguments := Arguments.parse(args), args)
        if not (self.projects and _takes_project(arguments, config, layers)):
            return _anchored(config) if self.projects else config, layers
        found, own = project.Project.around(config["workspace"]), _named_files(config)
        if copy := found.trusted():
            arguments, servers = Arguments.parse(args), copy / project.SERVERS
            arguments.overrides += ["+bundle=[mcp]"] * servers.exists()
            config, layers = attrs.evolve(self, project=copy)._guarded(arguments, args)
            if servers.exists() and "mcp" in config["plugins"]:
                config = config.changed({"plugins.mcp.project": {"file": str(servers), "folder": str(found.root)}})
            named = _named_files(config).items() - own.items()
            config = config.changed({key: str(found.root / path) for key, path in named})
        return attrs.evolve(_anchored(config), takes_project=True), layers

    def with_project(self, args: Sequence[str]) -> HydraComposer | None:
        """One that takes, in any workspace, the trusted settings that a new session with `args` would get, if any."""
        if not project.any_decided():
            return None
        config, layers = self._guarded(arguments := Arguments.parse(args), args)
        copy = _takes_project(arguments, config, layers) and project.Project.around(config["workspace"]).trusted()
        return attrs.evolve(self, projects=False, project=copy) if copy else None

    def _guarded(self, arguments: Arguments, args: Sequence[str]) -> tuple[Config, Layers]:
        """A setting of a guard that is off brings in the guard's bundle."""
        config, layers = self._composed(arguments, args)
        if "no-implied-bundles" not in arguments.switches and (bundles := unused.guard_bundles(layers)):
            arguments.overrides.append(f"+bundle=[{','.join(bundles)}]")
            config, layers = self._composed(arguments, args)
        return attrs.evolve(config, unused=unused.explained(layers)), layers

    def picked(self, arguments: Arguments) -> Layers:
        """The files that a new session would be made of."""
        repository = self.repository(arguments)
        return Layers(repository, pick(repository, _overrides(arguments), list(self._files(arguments))))

    def _composed(self, arguments: Arguments, args: Sequence[str]) -> tuple[Config, Layers]:
        files, repository = self._files(arguments), self.repository(arguments)
        command, *operands = arguments.operands or [""]
        if arguments.operands and command not in (apps := repository.options("app")):
            raise ConfigError(f"unknown command {command!r}; {nearest(command, apps)}\nA task is given as task='...'.")
        overrides, texts = _overrides(arguments), dict(arguments.texts)
        patched, like = [path.parent for path in reversed(arguments.patches)], arguments.options.get("--like", "")
        if operands and (key := repository.header(f"app/{command}", "operand")):
            texts[key] = operands[0]
        recorded, is_replay = None, _is_replay(arguments)
        if texts.get("resume") or texts.get("fork") or like:
            recorded = Recorded.named_by(texts | {"--like": like}, is_replay)
        if self.base and (not recorded or recorded.is_foreign):
            recorded = Recorded(self.base, recorded.reference if recorded else {})
        if not recorded or recorded.is_foreign:
            layers = Layers(repository, pick(repository, overrides, list(files)))
            tree = layers.finished(texts)
            if not recorded and (tree["resume"] or tree["fork"]):  # a patch named the session
                texts |= {key: tree[key] for key in ("resume", "fork") if tree[key]}
                recorded = Recorded.named_by(texts)
            if not recorded or recorded.is_foreign:
                tree |= recorded.reference if recorded else {}
                folders = [*(path.parent for path in reversed(files.values())), *repository.folders]
                return Config(tree, tuple(args), tuple(dict.fromkeys(folders))), layers

        # A recorded folder may be a patch's, in the workspace, so its options must not shadow any others.
        searched = [*self._folders(arguments.config_dirs), *recorded.folders]
        blank = Repository(searched, files, repository.primary, blank=True)
        tree, layers = _continued(recorded, blank, overrides, list(files), texts | recorded.reference)
        kept = [path for path in recorded.config.folders if path in recorded.folders or path in repository.folders]
        newer = [*patched, *(path for path in repository.folders if path not in kept)]
        folders = [*(path for path in newer if path != BUILT_IN), *kept, BUILT_IN]
        config = Config(tree, tuple(args), tuple(dict.fromkeys(folders)))
        return with_secrets(config, self._standing(arguments)), layers

    def _standing(self, arguments: Arguments) -> Iterator[Tree]:
        """What the user's saved settings give: by default, then with each model."""
        if self.base:
            yield self.base.tree
        for picks in ([], *([f"model={name}"] for name in self.options("model"))):
            with contextlib.suppress(ConfigError):
                plain = attrs.evolve(arguments, overrides=picks, operands=[], patches=[])
                yield resolved(self.picked(plain).merged())

    def options(self, group: str) -> list[str]:
        return self.repository(Arguments()).options(group)

    def build(self, config: Config, key: str) -> Any:
        row = functools.reduce(lambda node, part: node.get(part) or {}, key.split("."), config.tree)
        if not isinstance(row, dict) or "_target_" not in row:
            raise ConfigError(f"{key} must be a row with a _target_")
        return build(row, key, config.folders)

    def repository(self, arguments: Arguments) -> Repository:
        primary = arguments.options.get("--config-name", "config").removesuffix(".yaml")
        return Repository(self._folders(arguments.config_dirs), self._files(arguments), primary)

    def _folders(self, more: list[Path]) -> list[Path]:
        own = [self._project / project.FOLDER / "conf"] if self._project else []
        folders = [*reversed(more), *reversed(self.config_dirs), *own, home() / "conf", BUILT_IN]
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]

    def _files(self, arguments: Arguments) -> dict[str, Path]:
        """The home patch, the project's and each `--patch`, by the config path that Hydra knows it by."""
        path = home_patch()
        own = {HOME_PATCH: path} if path.exists() and "no-home-patch" not in arguments.switches else {}
        if self._project and (patch := project.patch_in(self._project)):
            own[PROJECT_PATCH] = patch
        return own | {f"patch/@{number}": path for number, path in enumerate(arguments.patches)}


def _named_files(config: Config) -> dict[str, str]:
    """The relative paths of the files that hold hooks and MCP servers, by key."""
    paths = {f"plugins.{name}.file": config["plugins"].get(name, {}).get("file") for name in ("hooks", "mcp")}
    return {key: path for key, path in paths.items() if isinstance(path, str) and path[:1] not in ("", "/", "~")}


def _anchored(config: Config) -> Config:
    """Resumed from another folder, a session would otherwise run the programs that that folder's files name."""
    return config.changed({key: str(Path(path).absolute()) for key, path in _named_files(config).items()})


def _takes_project(arguments: Arguments, config: Config, layers: Layers) -> bool:
    """A recorded session keeps its own settings, and a profile that starts with `# @project false` takes none."""
    if config["resume"] or config["fork"] or "--like" in arguments.options or "no-home-patch" in arguments.switches:
        return False
    return not any(layers.repository.header(path, "project") == "false" for path, _ in layers.in_order())


def _is_replay(arguments: Arguments) -> bool:
    apps = [*(f"app={text}" for text in arguments.operands[:1]), *arguments.overrides]
    return [text for text in apps if text.startswith("app=")][-1:] == ["app=replay"]


def _overrides(arguments: Arguments) -> list[Override]:
    return [*map(parse_override, [*(f"app={command}" for command in arguments.operands[:1]), *arguments.overrides])]


def _continued(
    recorded: Recorded, blank: Repository, overrides: list[Override], files: list[str], texts: dict[str, str]
) -> tuple[Tree, Layers]:
    """A recorded tree under this command line's own picks, patches and overrides."""
    layers = Layers(blank, pick(blank, overrides, files))
    if blank.primary not in ("config", *blank.layers):
        raise ConfigError(f"{blank.primary} is a whole config, and a session has its own; give changes with --patch")
    replacing = [change for change in overrides if not (change.is_add() and change.key_or_group in LIST_GROUPS)]
    picks = set(pick(blank, replacing, files).overrides.override_choices)
    options = [path.partition("/") for path, _ in layers.in_order()]
    wanted = {row for group, _, name in options if group in ("tools", "bundle") for row in blank.rows(group, [name])}
    if picks & {"profile", "bundle"}:
        wanted |= unused.guard_rows(blank, recorded.config["plugins"])
    return layers.finished(texts, recorded.layer(picks, blank, wanted)), layers
