"""Sends a session's spans to an OTLP collector as they end."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import attrs

from dshconf.agent import Agent
from dshconf.kernel import Context
from dshconf.plugins.notices import warn
from dshconf.plugins.subagents.spawned import Spawned
from dshconf.plugins.telemetry.content import Content
from dshconf.session.events import Event, Parent, SessionStart, select
from dshconf.session.log import Log
from dshconf.toolbox import ToolStarted
from dshconf.util import extras
from dshconf.util.errors import ConfigError, Failure

if TYPE_CHECKING:  # an extra, which a replay does without
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import SpanContext

    from dshconf.plugins.telemetry.sender import Sender
    from dshconf.plugins.telemetry.spans import Spans

_PROTOCOL = "http/protobuf"
_PROTOCOL_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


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
        is_subagent = log.is_subagent and not agent.config["resume"]
        if agent.dry or is_subagent:  # its parent follows it, so that its end does not wait for the collector
            return
        (sender := self._sender()).start()

        async def close() -> None:
            if lost := await sender.close(self.grace):
                warn(ctx, f"the collector did not take {lost} spans; `dshconf trace {log.id}` sends them again")

        ctx.effect(close)
        sessions: dict[str, Spans] = {}
        self._follow(ctx, sender, sessions)
        ctx.on(Spawned, lambda spawned: self._follow(spawned.child, sender, sessions))

    def _follow(self, ctx: Context, sender: Sender, sessions: dict[str, Spans]) -> None:
        log = ctx.need(Log)
        above = sessions.get(log.parent.session) if log.parent else None
        spans = sessions[log.id] = self._spans(log.parent, above)
        for event in log.events:  # their spans were sent when they happened
            spans.add(event)
        spans.send = sender.add
        ctx.on(Event, spans.add)
        ctx.on(ToolStarted, lambda started: spans.tool_started(started.call.id, time.time()))

    def send_stored(self, events: list[Event], ancestors: Sequence[list[Event]] = ()) -> int:
        """Send a whole session and wait for it to arrive. Gives the number of spans.

        `ancestors` are the logs of the sessions above a subagent's, the topmost first.
        """
        sender, spans = self._sender(), None
        found: list[ReadableSpan] = []
        for session in (*ancestors, events):
            found.clear()
            spans = self._spans(next(select(session, SessionStart)).parent, spans)
            spans.send = found.append
            for event in session:
                spans.add(event)
            spans.finish()
        if (taken := sender.send(found)) < len(found):
            raise Failure(
                f"the collector took {taken} of {len(found)} spans; check that it speaks OTLP over HTTP at "
                f"{self.endpoint or '$OTEL_EXPORTER_OTLP_ENDPOINT (default: localhost:4318)'}, and its headers"
            )
        return taken

    def _sender(self) -> Sender:
        extras.require("telemetry", "opentelemetry.exporter.otlp.proto.http")
        from dshconf.plugins.telemetry.sender import Sender

        variable = next(filter(os.environ.get, _PROTOCOL_VARIABLES), "")
        if (protocol := os.environ.get(variable, _PROTOCOL).strip()) != _PROTOCOL:
            raise ConfigError(
                f"{variable} is {protocol}, and telemetry speaks only {_PROTOCOL}. Set {_PROTOCOL_VARIABLES[0]}="
                f"{_PROTOCOL} for dshconf, and give the collector's HTTP endpoint, which is usually on port 4318"
            )
        return Sender(self.endpoint, self.headers)

    def _spans(self, parent: Parent | None, above: Spans | None) -> Spans:
        """A subagent's turns lie under the step that started it. It sends nothing until it is told where."""
        from dshconf.plugins.telemetry.spans import Spans

        outer = above.steps.get(parent.step) if parent and above else _callers_span()
        return Spans(lambda _: None, Content(self.content, self.max_content), self.providers, outer)


def _callers_span() -> SpanContext | None:
    """The span that `TRACEPARENT` names. As W3C Trace Context prescribes, a malformed value names none."""
    from opentelemetry.trace import get_current_span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {name.lower(): os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
    span = get_current_span(TraceContextTextMapPropagator().extract(carrier)).get_span_context()
    return span if span.is_valid else None
