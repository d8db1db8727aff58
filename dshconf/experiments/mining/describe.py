"""A model that writes a task's instruction from its commit."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

import attrs

from dshconf.experiments import asking
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.models.base import ModelError
from dshconf.session.events import UserMessage
from dshconf.session.history import Request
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

    async def check(self, runner: TaskRunner, priced: bool) -> str:
        """The model's name. Raises `ConfigError` if no request could succeed."""
        async with asking.connected(runner.composer.build(runner.config, "model")) as model:
            asking.check(model, priced)
            return model.name

    async def write(
        self, runner: TaskRunner, message: str, change: str, tests: str, spend: Callable[[float], None]
    ) -> str:
        """`change` and `tests` are patches."""
        parts = {"message": message, "change": change, "tests": tests}
        shown = {name: asking.clipped(text, self.max_characters, self.notes["gap"]) for name, text in parts.items()}
        tag = os.urandom(4).hex()
        quoted: list[str] = []
        async with asking.connected(runner.composer.build(runner.config, "model")) as model:
            for attempt in range(self.retries + 1):
                question = sendable(render(self.notes["question"], parts=shown, tag=tag, quoted=quoted))
                request = Request(render(self.notes["system"], tag=tag), [], [UserMessage(question)])
                try:
                    reply = await model.complete(request, lambda _: None)
                except ModelError as error:
                    spend((error.spent and error.spent.cost) or 0)
                    if attempt == self.retries or not error.retryable:
                        raise
                    await asking.back_off(error, self.retry_wait, attempt)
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


def _squeezed(text: str) -> str:
    return "".join(text.split())
