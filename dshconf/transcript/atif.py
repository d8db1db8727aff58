"""A session in Harbor's Agent Trajectory Interchange Format."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from dshconf.session.events import Event, Fingerprint, Header, Summary, Usage, select
from dshconf.transcript.entries import Card, Message, Note, Reply, arguments_of
from dshconf.transcript.view import Block, Transcript
from dshconf.transcript.wording import moment
from dshconf.util.version import __version__

Json = dict[str, Any]
Loader = Callable[[str], Iterable[Event] | None]


def trajectory(events: Iterable[Event], load: Loader | None = None) -> Json:
    """Valid for a log cut at any event. `load` gives a subagent's events by session id, to embed them."""
    return _trajectory([*events], load, set())


def _trajectory(events: list[Event], load: Loader | None, seen: set[str]) -> Json:
    view = Transcript.of(events)
    seen.add(view.id)
    children: dict[str, Json] = {}
    for session in (session for block in view.blocks for card in block.cards for session in _sessions(card)):
        if load and session not in seen and (found := load(session)):
            children[session] = _trajectory([*found], load, seen)
    first = next(select(events, Header), None)
    steps = [{"source": "system", "message": first.system if first else ""}]  # the log has it after the task
    steps += (step for block in view.blocks for step in _steps(block, view, children, first))
    tools = {tool.name: tool for header in select(events, Header) for tool in header.tools}
    versions = next((event.versions for event in select(events, Fingerprint)), {})
    is_imported = view.parent and view.parent.relation == "import"
    return _given(
        schema_version="ATIF-v1.8",
        session_id=view.id or None,
        trajectory_id=view.id or None,
        agent=_given(
            name="dsh" if is_imported else "dshconf",
            version="unknown" if is_imported else versions.get("dshconf", __version__),
            model_name=view.model or None,
            tool_definitions=[{"type": "function", "function": msgspec.to_builtins(tool)} for tool in tools.values()],
        ),
        steps=[{"step_id": number} | step for number, step in enumerate(steps, 1)],
        final_metrics={f"total_{name}": value for name, value in _metrics(view.usage, view.cost).items()}
        | _given(total_steps=len(steps), extra={"unpriced_requests": view.unpriced} if view.unpriced else None),
        subagent_trajectories=[*children.values()] or None,
        extra=_given(status=view.status, parent=msgspec.to_builtins(view.parent)),
    )


def _steps(block: Block, view: Transcript, children: dict[str, Json], first: Header | None) -> Iterable[Json]:
    logged = {event.seq: event for event in block.events}
    for entry in block.entries:
        match entry:
            case Message(event):
                source = "user" if event.source == "user" else "system"
                extra = _given(source=None if source == "user" else event.source, images=len(event.images) or None)
                yield _step(event, source, event.text, extra=extra or None)
            case Reply(reply):
                cards = [card for card in block.cards if card.call in reply.calls]
                results = [result for card in cards if (result := _result(card, children))]
                yield _step(
                    reply,
                    "agent",
                    reply.text,
                    model_name=reply.served or view.model or None,
                    reasoning_content=reply.reasoning or None,
                    tool_calls=[*map(_call, cards)] or None,
                    observation={"results": results} if results else None,
                    metrics=_metrics(reply.usage, reply.cost),
                    extra={"step": block.step, "finish": reply.finish},
                )
            case Note(seq):
                if isinstance(noted := logged.get(seq), Header) and noted is not first:
                    yield _step(noted, "system", noted.system)
                elif isinstance(noted, Summary):
                    yield _step(noted, "system", noted.text, extra={"source": "summary"})


def _step(event: Event, source: str, message: str, **more: Any) -> Json:
    return _given(timestamp=moment(event.time).isoformat(), source=source, message=message, **more)


def _sessions(card: Card) -> list[str]:
    return [session for inner in card.with_nested() if (session := inner.session)]


def _call(card: Card) -> Json:
    arguments = arguments_of(card.call)
    extra = {"unparsed_arguments": card.call.arguments} if arguments is None else None
    return _given(tool_call_id=card.call.id, function_name=card.call.name, arguments=arguments or {}, extra=extra)


def _result(card: Card, children: dict[str, Json]) -> Json | None:
    if not (result := card.result):
        return None
    started = [{"trajectory_id": session, "session_id": session} for session in _sessions(card) if session in children]
    nested = [_call(inner) | _given(result=_result(inner, children)) for inner in card.nested]
    extra = _given(is_error=result.is_error or None, images=len(result.images) or None, nested_calls=nested or None)
    return _given(
        source_call_id=result.call,
        content=result.text,
        subagent_trajectory_ref=started or None,
        extra=result.meta | extra or None,
    )


def _metrics(usage: Usage, cost: float | None) -> Json:
    return _given(prompt_tokens=usage.input, completion_tokens=usage.output, cached_tokens=usage.cached, cost_usd=cost)


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
