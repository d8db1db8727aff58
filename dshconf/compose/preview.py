"""The next request of a config, without calling a model or storing a session."""

from __future__ import annotations

import contextlib

import attrs
import msgspec

from dshconf.agent import Agent
from dshconf.kernel import Stage
from dshconf.models.base import Model, ModelCall
from dshconf.session.config import Composer, Config
from dshconf.session.events import AssistantMessage
from dshconf.session.history import Request
from dshconf.toolbox.prompt import Prompt
from dshconf.util.errors import Failure


@attrs.frozen(repr=False)  # asyncio.run takes the repr of its result
class Preview:
    """A request that was not sent, for `dshconf request` and the web UI to show."""

    request: Request
    body: bytes
    sizes: dict[str, int]  # bytes of each section, tool and message


class _Captured(Exception):
    pass


async def preview(config: Config, composer: Composer, task: str, placeholder: str = "") -> Preview:
    """Runs the real loop up to the first request, so that whatever plugins add is there."""
    found: list[Preview] = []
    async with Agent(config, composer, dry=True) as agent:

        async def capture(call: ModelCall, _: object) -> AssistantMessage:
            request = call.request or agent.log.history.request()
            parts = {f"prompt.sections.{name}": text.encode() for name, text in agent.ctx.need(Prompt).parts().items()}
            parts |= {f"tool {spec.name}": msgspec.json.encode(spec) for spec in request.tools}
            for number, message in enumerate(request.messages, 1):
                parts[f"message {number} ({getattr(message, 'source', message.type)})"] = message.text.encode()
            sizes = {name: len(data) for name, data in parts.items()}
            found.append(Preview(request, agent.ctx.need(Model).encode(request), sizes))
            raise _Captured

        agent.ctx.wrap(ModelCall, capture, order=Stage.FINAL)
        with contextlib.suppress(_Captured):
            task = task or ("" if agent.log.history.unanswered else placeholder)
            result = await agent.run(*await agent.expand(task))
            raise Failure(f"the turn ended before any request: {result.error or result.status}")
    return found[0]
