"""The review of a project's settings, as `dshconf trust` and `/trust` hold it."""

from __future__ import annotations

from dshconf.compose.composer import HydraComposer
from dshconf.compose.project import SERVERS, Project, Settings
from dshconf.util import extras
from dshconf.util.errors import ConfigError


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
        HydraComposer(projects=True).compose([f"workspace={project.root}"])
    except ConfigError as error:
        project.trust(before) if before else project.forget()
        problem = str(error).replace(str(project.copy_of(settings)), str(project.root))
        raise ConfigError(f"the settings are not trusted, because they do not work: {problem}") from None
