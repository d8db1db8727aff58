"""The review of a project's settings, as `dshconf trust` and `/trust` hold it."""

from __future__ import annotations

from typing import Any

import attrs

from dshconf.compose.composer import HydraComposer
from dshconf.compose.project import SERVERS, Project, Settings
from dshconf.session.config import Config
from dshconf.session.overrides import literal
from dshconf.util import extras
from dshconf.util.errors import ConfigError

_ABSENT = object()
_WHOLE = ("model", "world")  # or one provider's key could go to another's address


def settled(project: Project, settings: Settings) -> str:
    """Why there is nothing to review, if so."""
    if copy := project.trusted():
        return f"The settings in {project.root} are trusted." if copy.name == settings.code else ""
    return "" if settings.texts else f"{project.root} has no .dshconf/patch.yaml, .dshconf/conf or {SERVERS}."


def accept(project: Project, settings: Settings, code: str) -> None:
    """Trust the settings, if they are those that were shown with `code`, and a session can be composed with them."""
    if code != settings.code:
        raise ConfigError(f"{code} is not the code of the settings as they are now; leave it out to see them")
    if SERVERS in settings.texts:
        from dshconf.plugins.mcp.servers import read_servers

        extras.require("mcp", "mcp")
        read_servers(project.root / SERVERS, str(project.root))
    before = Settings.read(copy) if (copy := project.trusted()) else None
    project.trust(settings)
    try:
        default_config(project)
    except ConfigError as error:
        project.trust(before) if before else project.forget()
        problem = str(error).replace(str(project.copy_of(settings)), str(project.root))
        raise ConfigError(f"the settings are not trusted, because they do not work: {problem}") from None


def default_config(project: Project) -> Config:
    """What a new session in the project gets, when it is given nothing."""
    return HydraComposer(projects=True).compose([literal("workspace", str(project.root))])


def carried_over(session: Config, before: Config, after: Config) -> Config:
    """The session's config with the change from `before` to `after`. What the user has set otherwise stays."""
    added = [folder for folder in after.folders if folder not in before.folders]
    kept = [folder for folder in session.folders if folder in after.folders or folder not in before.folders]
    tree = _merged(session.tree, before.tree, after.tree)
    return attrs.evolve(session, tree=tree, folders=tuple(dict.fromkeys([*added, *kept])))


def _merged(own: Any, before: Any, after: Any, key: str = "") -> Any:
    if before == after or own == before:
        return own if before == after else after
    before = {} if before is _ABSENT else before
    if key in _WHOLE or not all(isinstance(node, dict) for node in (own, before, after)):
        return own
    if own.get("_target_") != after.get("_target_"):
        return own
    names = dict.fromkeys([*own, *after])
    merged = {
        name: _merged(own.get(name, _ABSENT), before.get(name, _ABSENT), after.get(name, _ABSENT), name)
        for name in names
    }
    return {name: node for name, node in merged.items() if node is not _ABSENT}
