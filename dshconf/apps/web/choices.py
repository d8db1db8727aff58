"""What the user picks in a form, as command-line overrides."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

import msgspec

from dshconf.apps.web.manager import SessionManager
from dshconf.util.errors import ConfigError

_GROUPS = ("profile", "model", "permissions")
_NOT_INHERITED = ("app", "task", "task_file")


class Choices(msgspec.Struct, kw_only=True):
    """An empty field keeps what the server was started with."""

    workspace: str = ""
    profile: str = ""
    model: str = ""
    permissions: str = ""
    overrides: str = ""

    def as_overrides(self, manager: SessionManager) -> list[str]:
        picks = {group: value for group in _GROUPS if (value := getattr(self, group))}
        for group, value in picks.items():
            if value not in manager.composer.options(group):
                raise ConfigError(f"{group} has no option {value!r}")
        try:
            typed = shlex.split(self.overrides)
        except ValueError as error:
            raise ConfigError(f"cannot read the overrides: {error}") from error
        if bare := next(
            (override for override in _joined(typed) if "=" not in override and not override.startswith(("~", "-"))), ""
        ):
            raise ConfigError(f"an override is KEY=VALUE or ~KEY, not {bare!r}; quote a value that has spaces")
        if self.workspace:
            picks["workspace"] = self.workspace
        return [*(f"{key}={value}" for key, value in picks.items()), *typed]

    def for_new_session(self, manager: SessionManager) -> list[str]:
        """The server's own overrides come first, less its settings for a model that is no longer the one."""
        own, config = self.as_overrides(manager), manager.launch.config
        replaced = {_key(override) for override in own} & {*_GROUPS, "workspace"}

        def is_kept(override: str) -> bool:
            root = _key(override).partition(".")[0]
            if override in ("web", "profile=web") or root in (*_NOT_INHERITED, *config["app"]):
                return False
            return _key(override) not in replaced and not (root == "model" and root in replaced)

        return [*filter(is_kept, _joined(config.args)), *own]


def _joined(args: Sequence[str]) -> Iterator[str]:
    """Each option with its value as one override."""
    rest = iter(args)
    for override in rest:
        joined = (
            f"{override}={next(rest, '')}"
            if override in ("--patch", "--profile", "--config-dir", "--like")
            else override
        )
        yield joined.removeprefix("--") if joined.startswith("--profile=") else joined


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def options(manager: SessionManager) -> dict[str, list[str]]:
    """What each picker offers. The rest are made for the command line."""
    left_out = {"profile": ("web", "demo"), "model": ("replay", "scripted", "compatible")}
    return {g: [name for name in manager.composer.options(g) if name not in left_out.get(g, ())] for g in _GROUPS}
