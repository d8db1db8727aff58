"""A session as chat messages, and a sweep's trials as records to train on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from dshconf.experiments.results import Manifest, Trial
from dshconf.models.encoding import data_url
from dshconf.session.events import AssistantMessage, Event, Image, Message, Pruned, Summary, ToolResult
from dshconf.session.history import History

Json = dict[str, Any]


def conversations(events: Iterable[Event]) -> Iterator[Json]:
    """`messages` and `tools` in the chat-completions shape. Each summary ends one conversation and opens the next."""
    history = History()
    for event in events:
        if isinstance(event, Summary):
            yield _conversation(history)
        if not isinstance(event, Pruned):  # the model acted on each result before it was shortened
            history.add(event)
    yield _conversation(history)


def about(trial: Trial, manifest: Manifest) -> Json:
    """What a record says of its trial."""
    fields = "variant", "task", "trial", "session", "status", "reward", "passed", "metrics", "flagged"
    return {name: getattr(trial, name) for name in fields} | {"model_labelled": manifest.model_labelled}


def _conversation(history: History) -> Json:
    system = [{"role": "system", "content": history.header.system}] if history.header.system else []
    tools = [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in history.header.tools]
    return {"messages": [*system, *map(_message, history.messages)], "tools": tools}


def _message(message: Message) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call, "content": _content(message.text, message.images)}
    if not isinstance(message, AssistantMessage):
        return {"role": "user", "content": _content(message.text, message.images)}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    more = {"reasoning_content": message.reasoning, "tool_calls": calls}
    return {"role": "assistant", "content": message.text} | {name: value for name, value in more.items() if value}


def _content(text: str, images: list[Image]) -> str | list[Json]:
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *parts] if parts else text
