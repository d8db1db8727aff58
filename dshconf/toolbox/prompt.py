"""The system prompt: Jinja sections, in order, each switched by config."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import attrs

from dshconf.kernel import Context
from dshconf.session.config import Config
from dshconf.toolbox import Toolbox
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.settings import typed
from dshconf.util.text import is_plain, sendable, templates, user_path
from dshconf.world.base import World

WORKSPACE = "$WORKSPACE"  # in `texts`, the one thing that is filled in


@attrs.define(kw_only=True, eq=False, repr=False, field_transformer=typed)
class Prompt:
    """The `prompt` row, which renders the system prompt from its sections."""

    sections: dict[str, bool]
    folders: list[str] = attrs.Factory(list)  # searched for NAME.j2 before each config folder's prompt/sections
    vars: dict[str, Any] = attrs.Factory(dict)
    texts: dict[str, str] = attrs.Factory(dict)  # by section, plain text that stands in for its template
    _ctx: Context = attrs.field(init=False)
    _searched: list[Path] = attrs.field(init=False)
    _files: dict[str, Path] = attrs.field(init=False)  # by section
    _latest: tuple[object, str] = attrs.field(init=False, default=(None, ""))

    def mount(self, ctx: Context) -> None:
        ctx.need(World), ctx.need(Toolbox)
        self._ctx = ctx
        own = [user_path(folder) for folder in self.folders]
        for folder in own:
            if not folder.is_dir():
                raise ConfigError(f"prompt.folders: {folder} is not a folder")
        self._searched = [*own, *(folder / "prompt" / "sections" for folder in ctx.need(Config).folders)]
        known = self._files = {path.stem: path for folder in self._searched[::-1] for path in folder.glob("*.j2")}
        for name in self.sections:
            if name not in known and name not in self.texts:
                raise ConfigError(
                    f"prompt.sections.{name} has no {name}.j2; {nearest(name, known, 'prompt.sections.')}"
                )
        for name in self.texts.keys() - self.sections.keys():
            raise ConfigError(f"prompt.texts.{name} is for no section; {nearest(name, self.sections, 'prompt.texts.')}")
        ctx.provide(Prompt, self)

    def text(self) -> str:
        """It changes only when the tools do, so the provider's prefix cache stays warm."""
        specs = self._ctx.need(Toolbox).specs
        if self._latest[0] is not specs:
            self._latest = specs, "\n\n".join(self.parts().values())
        return self._latest[1]

    def parts(self) -> dict[str, str]:
        """The text of each section that is on and has something to say."""
        config, world = self._ctx.need(Config), self._ctx.need(World)
        toolbox, names = self._ctx.need(Toolbox), {key: row.get("name") or key for key, row in config["tools"].items()}
        facts = {
            "tools": {key: name for key, name in names.items() if name in toolbox.offered or name not in toolbox.tools},
            "plugins": list(config["plugins"]),
            "model": config["model"].get("name"),
            "workspace": world.workspace,
            "system": world.system,
            "permissions": world.policy,
        }
        parts = {name: self._render(name, facts | self.vars) for name, on in self.sections.items() if on}
        return {name: text for name, text in parts.items() if text}

    def _render(self, name: str, facts: dict[str, Any]) -> str:
        if name in self.texts:
            return sendable(self.texts[name].strip().replace(WORKSPACE, self._ctx.need(World).workspace))
        try:
            if not is_plain(text := self._files[name].read_text("utf-8-sig")):
                text = templates(*self._searched).get_template(f"{name}.j2").render(facts)
            return sendable(text.strip())
        except Exception as error:  # a template can raise anything
            line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
            raise ConfigError(f"prompt.sections.{name} ({name}.j2{line}): {error}") from error
