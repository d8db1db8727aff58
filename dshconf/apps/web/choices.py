"""What the user picks in a form, as command-line overrides."""

from __future__ import annotations

import msgspec

from dshconf.apps.web.manager import SessionManager
from dshconf.compose.default_model import default_model
from dshconf.session.config import Config, Tree
from dshconf.session.overrides import extended, joined, key_of, own_model
from dshconf.util.errors import ConfigError
from dshconf.util.text import split_command

_GROUPS = ("profile", "model", "permissions")
_ABOUT_MODEL = ("model", "profile", "--")  # how an argument begins that may pick or tune the model
_NOT_INHERITED = ("app", "task", "task_file")


class Choices(msgspec.Struct, kw_only=True):
    """The pickers of a form. An empty field keeps what the server was started with."""

    workspace: str | None = None  # None in a form that has no such field
    profile: str = ""
    model: str = ""
    permissions: str = ""
    overrides: str = ""

    def as_overrides(self, manager: SessionManager) -> list[str]:
        picks = {group: value for group in _GROUPS if (value := getattr(self, group))}
        for group, value in picks.items():
            if value not in manager.composer.options(group):
                raise ConfigError(f"{group} has no option {value!r}")
        typed = split_command(self.overrides)
        if bare := next((arg for arg in joined(typed) if "=" not in arg and not arg.startswith(("~", "-"))), ""):
            raise ConfigError(f"an override is KEY=VALUE or ~KEY, not {bare!r}; quote a value that has spaces")
        if self.workspace is not None:
            if not self.workspace.strip():
                raise ConfigError("choose the project folder that the agent works in")
            picks["workspace"] = self.workspace
        return [*(f"{key}={value}" for key, value in picks.items()), *typed]

    def for_new_session(self, manager: SessionManager) -> list[str]:
        """The server's own overrides come first, less its settings for a model that is no longer the one."""
        own, config = self.as_overrides(manager), manager.launch.config
        replaced = {key_of(override) for override in own} & {*_GROUPS, "workspace"}
        kept = _inherited(config, replaced)
        if "model" not in replaced and any(override.lstrip("+~").startswith(_ABOUT_MODEL) for override in kept):
            now = default_model(manager.composer, [] if manager.has_new_default else kept)
            if now != manager.launch_model:
                kept, own = [override for override in kept if key_of(override) != "model"], [f"model={now}", *own]
        return extended(manager.composer, config, kept, own)


def _inherited(launched: Config, replaced: set[str]) -> list[str]:
    """The server's overrides that are meant for its sessions, less those of the replaced keys."""

    def is_kept(override: str) -> bool:
        is_for_server = key_of(override).partition(".")[0] in (*_NOT_INHERITED, *launched["app"])
        return not (is_for_server or override in ("web", "profile=web") or key_of(override) in replaced)

    return [*filter(is_kept, joined(launched.args))]


def picked_model(manager: SessionManager, option: str) -> Tree:
    """A row with the name, the address and the key variable that a session gets when it picks this option."""
    return own_model(manager.composer, [*_inherited(manager.launch.config, {"model"}), f"model={option}"])


def options(manager: SessionManager) -> dict[str, list[str]]:
    """What each picker offers. The rest are made for the command line."""
    left_out = {"profile": ("web", "demo"), "model": ("replay", "scripted", "compatible")}
    return {g: [name for name in manager.composer.options(g) if name not in left_out.get(g, ())] for g in _GROUPS}
