"""Events in, finished spans out: a trace for each turn, in the GenAI semantic conventions."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import attrs
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from dshconf.plugins.telemetry.content import Content, finish_reason
from dshconf.session import events as log
from dshconf.session.history import Totals
from dshconf.util.version import __version__

_SCOPE = InstrumentationScope("dshconf", __version__)
_AGENT = "dshconf"


@attrs.define
class _Open:
    name: str
    context: SpanContext
    parent: SpanContext | None
    start: float
    attributes: dict[str, Any]
    kind: SpanKind = SpanKind.INTERNAL
    events: list[sdk.Event] = attrs.Factory(list)


@attrs.define(eq=False)
class Spans:
    """Ids are hashes of the place in the log, so a session gives the same ones live and from its file."""

    send: Callable[[sdk.ReadableSpan], object]
    content: Content
    providers: Mapping[str, str]
    outer: SpanContext | None = None  # the parent of each turn, which otherwise begins a trace
    steps: dict[int, SpanContext] = attrs.Factory(dict)  # by number, as the parents of subagents' turns
    _resource: Resource = attrs.Factory(
        lambda: Resource({"service.name": _AGENT, "service.version": __version__}).merge(
            OTELResourceDetector().detect()
        )
    )
    _session: log.SessionStart = attrs.Factory(lambda: log.SessionStart(log.FORMAT, "", {}))
    _model: dict[str, Any] = attrs.Factory(dict)  # attributes
    _system: str = ""
    _offered: frozenset[str] = frozenset()
    _now: float = 0.0  # of the last event
    _turn: _Open | None = None
    _step: _Open | None = None
    _chat: _Open | None = None
    _tools: dict[str, _Open] = attrs.Factory(dict)  # by call; a start of 0 is not known
    _tools_free: float = 0.0  # since when the next call could run
    _unsent: list[log.Message] = attrs.Factory(list)  # what the model has not answered yet
    _totals: Totals = attrs.Factory(Totals)  # of the turn
    _failure: str = ""  # of the last attempt

    def add(self, event: log.Event) -> None:
        match event:
            case log.SessionStart():
                self._session = event
                self._configure(event.config)
            case log.TurnStart() if event.time >= self._session.time:  # a fork's earlier turns are its parent's
                self.finish()
                self._start_turn(event)
            case log.ConfigChange():
                self.finish()  # only after a crash is a turn still open
                self._configure(event.config)
            case log.Header():
                self._system, self._offered = event.system, frozenset(tool.name for tool in event.tools)
            case _ if self._turn:
                self._in_turn(event, self._turn)
        self._now = event.time

    def tool_started(self, call: str, time: float) -> None:
        """The log does not say this. Without it, a call starts when the one before it ends."""
        if call in self._tools:
            self._tools[call].start = time

    def finish(self) -> None:
        """End a turn that the log leaves open."""
        if self._turn:
            self._end_turn(self._turn, log.TurnEnd("interrupted", time=self._now))

    def _in_turn(self, event: log.Event, turn: _Open) -> None:
        match event:
            case log.TurnEnd(cause="resume" | "fork"):  # written when the session was reopened
                self.finish()
            case log.TurnEnd():
                self._end_turn(turn, event)
            case log.UserMessage():
                self._unsent.append(event)
            case log.StepStart():
                self._end_step(self._now, "interrupted")
                self._start_step(event, turn)
            case log.AttemptFailed() if self._chat:
                self._failure = event.kind
                said = {"error.type": event.kind, "exception.message": self.content.text(event.error)}
                self._chat.events.append(_event("dshconf.attempt.failed", event, said))
            case log.AssistantMessage() if self._chat and self._step:
                self._reply(event, self._chat, self._step)
            case log.ApprovalDecided() if event.call in self._tools:
                self._tools[event.call].events.append(_event("dshconf.approval", event, {"allowed": event.allowed}))
            case log.NestedCall() if event.parent in self._tools:
                self._tools[event.call.id] = self._tool(
                    event.call, event.call.meant.name, event, self._tools[event.parent]
                )
            case log.ToolResult() if event.call in self._tools:
                if event.meta.get("session"):
                    self._tools[event.call].attributes["dshconf.child.session"] = str(event.meta["session"])
                self._result(event, self._tools.pop(event.call))
            case log.Spend():
                self._totals.count(event)
                turn.events.append(_event("dshconf.spend", event, _used(event.usage, event.cost)))

    def _configure(self, config: dict[str, Any]) -> None:
        model = config.get("model") or {}
        url = urlsplit(str(model.get("base_url") or ""))
        self._model = {
            "gen_ai.provider.name": self.providers.get(url.hostname or "", url.hostname or _AGENT),
            "gen_ai.request.model": str(model.get("name") or "unknown"),
            "gen_ai.request.max_tokens": model.get("max_tokens"),
            "server.address": url.hostname,
            "server.port": url.port or {"https": 443, "http": 80}.get(url.scheme),
        }

    def _start_turn(self, event: log.TurnStart) -> None:
        parent = self._session.parent
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": _AGENT,
            "gen_ai.request.model": self._model.get("gen_ai.request.model"),
            "gen_ai.provider.name": self._model.get("gen_ai.provider.name"),
            "dshconf.turn": event.turn,
            "dshconf.parent.session": parent.session if parent else None,
        }
        self._turn = self._open(f"invoke_agent {_AGENT}", event, None, attributes)
        self._totals = Totals()

    def _start_step(self, event: log.StepStart, turn: _Open) -> None:
        self._step = self._open("step", event, turn, {"dshconf.step": event.step})
        self.steps[event.step] = self._step.context
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.system_instructions": self.content.instructions(self._system),
            "gen_ai.input.messages": self.content.messages(self._unsent),
        }
        name = f"chat {self._model.get('gen_ai.request.model')}"
        self._chat, self._failure = self._open(name, event, self._step, self._model | attributes), ""
        self._chat.kind = SpanKind.CLIENT

    def _reply(self, reply: log.AssistantMessage, chat: _Open, step: _Open) -> None:
        chat.attributes |= _used(reply.usage, reply.cost) | {
            "gen_ai.response.model": reply.served or None,
            "gen_ai.response.finish_reasons": [finish_reason(reply)],
            "gen_ai.output.messages": self.content.messages([reply]),
        }
        self._end(chat, reply.time, "interrupted" if reply.finish == "interrupted" else "")
        self._totals.count(reply)
        self._chat, self._unsent, self._tools_free = None, [], reply.time
        for index, call in enumerate(reply.calls):
            name = call.meant.name if call.meant.name in self._offered else "unknown"  # never the model's own text
            self._tools[call.id] = self._tool(call, name, reply, step, index)
            self._tools[call.id].start = 0

    def _tool(self, call: log.Call, name: str, event: log.Event, parent: _Open, index: int = 0) -> _Open:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": self.content.text(call.arguments),
        }
        return self._open(f"execute_tool {name}", event, parent, attributes, index)

    def _result(self, result: log.ToolResult, tool: _Open) -> None:
        if result.meta.get("cause") == "unknown_tool":  # the name of a nested call may be made up too
            tool.name, tool.attributes["gen_ai.tool.name"] = "execute_tool unknown", "unknown"
        tool.attributes["gen_ai.tool.call.result"] = self.content.text(result.text)
        self._end(tool, result.time, "tool_error" if result.is_error else "")
        if not isinstance(result, log.NestedResult):
            self._unsent.append(result)
            self._tools_free = result.time

    def _end_step(self, time: float, cause: str) -> None:
        """`cause` is why anything in it is unfinished."""
        for tool in self._tools.values():
            self._end(tool, time, cause)
        if self._chat:
            self._end(self._chat, time, cause if cause == "interrupted" else self._failure or cause)
        if self._step:
            self._end(self._step, time, cause if self._chat or self._tools else "")
        self._step, self._chat, self._tools = None, None, {}

    def _end_turn(self, turn: _Open, end: log.TurnEnd) -> None:
        error = "" if end.status == "completed" else end.cause if end.status == "failed" and end.cause else end.status
        self._end_step(end.time, error or "interrupted")
        turn.attributes |= _used(self._totals.usage, self._totals.cost) | {"dshconf.status": end.status}
        self._end(turn, end.time, error, end.error)
        self._turn = None

    def _open(self, name: str, at: log.Event, parent: _Open | None, attributes: dict[str, Any], nth: int = 0) -> _Open:
        digest = hashlib.sha256(f"{self._session.id} {at.seq} {name} {nth}".encode()).digest()
        above = parent.context if parent else self.outer
        trace, state = (above.trace_id, above.trace_state) if above else (int.from_bytes(digest[:16]), None)
        context = SpanContext(trace, int.from_bytes(digest[16:24]), False, TraceFlags(TraceFlags.SAMPLED), state)
        attributes["gen_ai.conversation.id"] = self._session.id
        return _Open(name, context, above, at.time, attributes)

    def _end(self, span: _Open, time: float, error: str, text: str = "") -> None:
        self.send(
            sdk.ReadableSpan(
                span.name,
                span.context,
                span.parent,
                self._resource,
                _given(span.attributes | {"error.type": error or None}),
                span.events,
                kind=span.kind,
                status=Status(StatusCode.ERROR, self.content.text(text)) if error else Status(),
                start_time=_nanoseconds(min(span.start or self._tools_free, time)),
                end_time=_nanoseconds(time),
                instrumentation_scope=_SCOPE,
            )
        )


def _used(usage: log.Usage, cost: float | None) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cached or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        "dshconf.cost": cost,
    }


def _event(name: str, at: log.Event, attributes: dict[str, Any]) -> sdk.Event:
    return sdk.Event(name, _given(attributes), _nanoseconds(at.time))


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
