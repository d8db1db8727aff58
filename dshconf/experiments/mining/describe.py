"""A model that writes a task's instruction from its commit."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable

import attrs

from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.kernel import Context
from dshconf.models.base import Model, ModelError
from dshconf.session.events import UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.tools.clip import Clip
from dshconf.util.text import render, sendable

_SHORTEST_QUOTE = 16  # characters of a line, without its spaces


@attrs.frozen(kw_only=True)
class Describer:
    """Asks the config's model for a statement of the problem, and rejects one that quotes the solution."""

    max_characters: int = attrs.field(validator=attrs.validators.gt(1))
    retries: int = attrs.field(validator=attrs.validators.ge(0))
    retry_wait: float = attrs.field(validator=attrs.validators.ge(0))
    interface: str  # a regular expression for the lines of a solution that a statement may repeat
    notes: dict[str, str]

    async def check(self, runner: TaskRunner) -> str:
        """The model's name. Raises `ConfigError` if no request could succeed."""
        async with _connected(runner) as model:
            model.check()
            return model.name

    async def write(
        self, runner: TaskRunner, message: str, change: str, tests: str, spend: Callable[[float], None]
    ) -> str:
        """`change` and `tests` are patches."""
        parts = {"message": message, "change": change, "tests": tests}
        shown, tag = {name: self._clipped(text) for name, text in parts.items()}, os.urandom(4).hex()
        quoted: list[str] = []
        async with _connected(runner) as model:
            for attempt in range(self.retries + 1):
                question = sendable(render(self.notes["question"], parts=shown, tag=tag, quoted=quoted))
                request = Request(render(self.notes["system"], tag=tag), [], [UserMessage(question)])
                try:
                    reply = await model.complete(request, lambda _: None)
                except ModelError as error:
                    spend((error.spent and error.spent.cost) or 0)
                    if attempt == self.retries or not error.retryable:
                        raise
                    await asyncio.sleep(min(60, error.retry_after or self.retry_wait * 2**attempt))
                    continue
                spend(reply.cost or 0)
                quoted = self._quoted(reply.text, change, tests)
                if reply.text.strip() and not quoted and reply.finish != "length":
                    return sendable(reply.text.strip())
        raise ModelError("empty", f"the model quoted the fix: {quoted[0]}" if quoted else "the model did not finish")

    def _quoted(self, statement: str, change: str, tests: str) -> list[str]:
        """The solution's new lines that the statement holds, unless the old code or the tests show them too."""
        lines = change.splitlines()
        known = _squeezed(tests + "".join(line for line in lines if not line.startswith("+")))
        added = [line[1:].strip() for line in lines if line.startswith("+") and not line.startswith("+++")]
        code = [
            line for line in added if len(_squeezed(line)) >= _SHORTEST_QUOTE and not re.search(self.interface, line)
        ]
        said = _squeezed(statement)
        return [line for line in code if _squeezed(line) in said and _squeezed(line) not in known]

    def _clipped(self, text: str) -> str:
        (clip := Clip(self.max_characters)).add(text.encode(errors="replace"))
        return clip.text(lambda size: render(self.notes["gap"], size=size))


def _squeezed(text: str) -> str:
    return "".join(text.split())


@contextlib.asynccontextmanager
async def _connected(runner: TaskRunner) -> AsyncIterator[Model]:
    ctx = Context()
    try:
        await ctx.mount({"log": Log(), "model": runner.composer.build(runner.config, "model")})
        yield ctx.need(Model)
    finally:
        await ctx.close()
