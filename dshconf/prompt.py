"""The system prompt: Jinja sections, in order, each switched by config."""

from __future__ import annotations

from typing import Any

import attrs
import jinja2

from dshconf.config import Config
from dshconf.kernel import Context
from dshconf.toolbox import Toolbox
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.settings import typed
from dshconf.util.text import sendable, templates, user_path
from dshconf.world.base import World


@attrs.define(kw_only=True, eq=False, field_transformer=typed)
class Prompt:
    sections: dict[str, bool]
    folders: list[str] = attrs.Factory(list)  # searched for NAME.j2 before each config folder's prompt/sections
    vars: dict[str, Any] = attrs.Factory(dict)
    texts: dict[str, str] = attrs.Factory(dict)  # by section, plain text that stands in for its template
    _ctx: Context = attrs.field(init=False)
    _templates: jinja2.Environment = attrs.field(init=False)
    _latest: tuple[object, str] = attrs.field(init=False, default=(None, ""))

    def mount(self, ctx: Context) -> None:
        ctx.need(World), ctx.need(Toolbox)
        self._ctx = ctx
        own = [user_path(folder) for folder in self.folders]
        for folder in own:
            if not folder.is_dir():
                raise ConfigError(f"prompt.folders: {folder} is not a folder")
        folders = [*own, *(folder / "prompt" / "sections" for folder in ctx.need(Config).folders)]
        known = {path.stem for folder in folders for path in folder.glob("*.j2")}
        for name in self.sections:
            if name not in known and name not in self.texts:
                raise ConfigError(
                    f"prompt.sections.{name} has no {name}.j2; {nearest(name, known, 'prompt.sections.')}"
                )
        for name in self.texts.keys() - self.sections.keys():
            raise ConfigError(f"prompt.texts.{name} is for no section; {nearest(name, self.sections, 'prompt.texts.')}")
        self._templates = templates(*folders)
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
            return sendable(self.texts[name].strip())
        try:
            return sendable(self._templates.get_template(f"{name}.j2").render(facts).strip())
        except Exception as error:  # a template can raise anything
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise ConfigError(f"prompt.sections.{name} ({name}.j2{line}): {error}") from error
