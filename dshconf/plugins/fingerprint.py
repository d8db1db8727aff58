"""Logs hashes of the config, the prompt and the tools, so that two runs can be told to have had the same harness."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Awaitable, Callable

import attrs
import msgspec

from dshconf.kernel import Context, Stage
from dshconf.loop import Step
from dshconf.session.config import Config, mapped
from dshconf.session.events import AssistantMessage, Fingerprint, select
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt
from dshconf.util.text import sendable
from dshconf.util.version import __version__
from dshconf.world.base import World

_LIBRARIES = ("hydra", "omegaconf", "jinja2", "msgspec")  # those that shape a request
_PLACES = {"world": "cache", "permissions": "hidden"}  # fields that a sweep sets to paths of one trial or run


@attrs.define(eq=False, repr=False)
class Fingerprints:
    """The row that logs a `Fingerprint` whenever the prompt or the tools change."""

    _ctx: Context = attrs.field(init=False)
    _hashed: object = attrs.field(init=False, default=None)  # the prompt and the tools that were looked at last

    def mount(self, ctx: Context) -> None:
        for service in (Log, World, Prompt, Toolbox):
            ctx.need(service)
        self._ctx = ctx
        ctx.wrap(Step, self._step, order=Stage.FINAL)

    async def _step(self, step: Step, proceed: Callable[[Step], Awaitable[AssistantMessage]]) -> AssistantMessage:
        shape = self._ctx.need(Prompt).text(), self._ctx.need(Toolbox).specs
        if shape != self._hashed:
            self._hashed, log, new = shape, self._ctx.need(Log), self._take(*shape)
            old = next(select(reversed(log.events), Fingerprint), None)
            if not old or msgspec.structs.replace(old, seq=new.seq, time=new.time) != new:
                log.append(new)
        return await proceed(step)

    def _take(self, prompt: str, tools: object) -> Fingerprint:
        config, world = self._ctx.need(Config), self._ctx.need(World)
        paths = sorted({config["workspace"], world.workspace}, key=len, reverse=True)
        workspace = re.compile(rf"(?<![\w/])(?:{'|'.join(map(re.escape, paths))})(?![\w-])")

        def digest(value: object) -> str:
            portable = mapped(msgspec.to_builtins(value, str_keys=True), lambda text: workspace.sub(".", text))
            return hashlib.sha256(msgspec.json.encode(portable, order="sorted")).hexdigest()[:16]

        versions = {"dshconf": __version__, "python": sys.version.split()[0]}
        versions |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        seen = {"workspace": sendable(world.workspace), "system": world.system}
        tree = config.lasting()
        tree |= {row: tree[row] | {field: None} for row, field in _PLACES.items() if row in tree}
        return Fingerprint(digest(tree), digest(prompt), digest(tools), versions, seen)
