"""Sends a session's spans to an OTLP collector as they end."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import attrs

from dshconf.agent import Agent
from dshconf.kernel import Context
from dshconf.plugins.notices import warn
from dshconf.plugins.subagents.base import Spawned
from dshconf.plugins.telemetry.content import Content
from dshconf.session.events import Event
from dshconf.session.log import Log
from dshconf.toolbox import ToolStarted
from dshconf.util import extras
from dshconf.util.errors import Failure

if TYPE_CHECKING:  # an extra, which a replay does without
    from opentelemetry.sdk.trace import ReadableSpan

    from dshconf.plugins.telemetry.sender import Sender
    from dshconf.plugins.telemetry.spans import Spans


@attrs.frozen(kw_only=True)
class Telemetry:
    """The row that exports each turn as an OpenTelemetry trace."""

    endpoint: str | None = attrs.field(default=None)
    headers: dict[str, str] = attrs.Factory(dict)
    content: bool = False
    max_content: int = attrs.field(default=32_000, validator=attrs.validators.gt(0))
    grace: float = attrs.field(default=0.5, validator=attrs.validators.ge(0))
    providers: dict[str, str] = attrs.Factory(dict)

    @endpoint.validator
    def _check_endpoint(self, _: object, value: str | None) -> None:
        if value is None:
            return
        url = urlsplit(value)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:  # reading a bad port raises too
            raise ValueError(f"endpoint must be like http://HOST:PORT or https://HOST, not {value!r}")

    def mount(self, ctx: Context) -> None:
        log, agent = ctx.need(Log), ctx.need(Agent)
        is_subagent = log.parent and log.parent.relation == "subagent" and not agent.config["resume"]
        if agent.dry or is_subagent:  # its parent follows it, so that its end does not wait for the collector
            return
        (sender := self._sender()).start()

        async def close() -> None:
            if lost := await sender.close(self.grace):
                warn(ctx, f"the collector did not take {lost} spans; `dshconf trace {log.id}` sends them again")

        ctx.effect(close)
        self._follow(ctx, sender)
        ctx.on(Spawned, lambda spawned: self._follow(spawned.child, sender))

    def _follow(self, ctx: Context, sender: Sender) -> None:
        spans = self._spans(ctx.need(Log).events, lambda _: None)  # those were sent when they happened
        spans.send = sender.add
        ctx.on(Event, spans.add)
        ctx.on(ToolStarted, lambda started: spans.tool_started(started.call.id, time.time()))

    def send_stored(self, events: list[Event]) -> int:
        """Send a whole session and wait for it to arrive. Gives the number of spans."""
        sender = self._sender()
        found: list[ReadableSpan] = []
        self._spans(events, found.append).finish()
        if (taken := sender.send(found)) < len(found):
            raise Failure(
                f"the collector took {taken} of {len(found)} spans; check that it speaks OTLP over HTTP at "
                f"{self.endpoint or '$OTEL_EXPORTER_OTLP_ENDPOINT (default: localhost:4318)'}, and its headers"
            )
        return taken

    def _sender(self) -> Sender:
        extras.require("telemetry", "opentelemetry.exporter.otlp.proto.http")
        from dshconf.plugins.telemetry.sender import Sender

        return Sender(self.endpoint, self.headers)

    def _spans(self, events: list[Event], send: Callable[[ReadableSpan], object]) -> Spans:
        from dshconf.plugins.telemetry.spans import Spans

        spans = Spans(send, Content(self.content, self.max_content), self.providers)
        for event in events:
            spans.add(event)
        return spans
