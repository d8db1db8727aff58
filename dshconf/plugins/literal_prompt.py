"""A system prompt that is given word for word."""

from __future__ import annotations

import attrs

from dshconf.toolbox.prompt import Prompt


@attrs.define(kw_only=True, eq=False)
class LiteralPrompt(Prompt):
    """`system` is no template, and keeps its white space. Any sections follow it."""

    system: str
    sections: dict[str, bool] = attrs.Factory(dict)

    def parts(self) -> dict[str, str]:
        return {"system": self.system} | super().parts()
