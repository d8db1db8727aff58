"""A damaged stream gives a `ModelError`, or a reply that can be priced, logged and sent back.

For a long run: FUZZ_SEEDS=100000 pytest tests/models/test_fuzz.py
"""

import contextlib
import json
import os
import random

import pytest
from models.test_protocols import protocol, random_reply, unmounted
from scripted import chunk

from dshconf.models.base import ModelError
from dshconf.models.prices import Prices
from dshconf.models.sse import EventSplitter
from dshconf.session import codec
from dshconf.session.events import ToolResult, Usage, UserMessage
from dshconf.session.history import Request

ODD = [
    None,
    True,
    0,
    -1,
    2**64,
    10**400,
    1.5,
    float("nan"),
    "",
    "7",
    "1e999",
    "\ud83d",
    "\0",
    "error",
    [],
    [{}],
    {},
    "DEEP",
]
NAMES = ["error", "type", "index", "id", "usage", "cost", "input", "arguments", "model", "extra_content", "status"]
BYTES = [b"", b"\n", b"\r", b"\n\n", b"data:", b"\xff", b"\xef\xbb\xbf", b'"', b"\\ud800", b"}", b"[DONE]", b"9" * 30]
DETAILS = chunk(
    {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a", "signature": "s"}]}, usage={"cost": 0.5}
)


def twisted(value, rng):
    """With an odd value somewhere inside."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD)
    if isinstance(value, list):
        return [twisted(value[0], rng), *value[1:]]
    name = rng.choice(NAMES if rng.random() < 0.3 else list(value))
    return value | {name: twisted(value.get(name), rng)}


def damaged(events, rng):
    events.insert(-1, DETAILS)  # the other protocols ignore it
    for _ in range(rng.randint(1, 2)):
        at, way = rng.randrange(len(events)), rng.random()
        if way < 0.7:
            with contextlib.suppress(ValueError, RecursionError):
                data = json.dumps(twisted(json.loads(events[at].partition(b"data: ")[2]), rng))
                depth = rng.choice([190, 5000, rng.randint(900, 1000)])
                events[at] = b"data: %s\n\n" % data.replace('"DEEP"', '{"a":' * depth + "1" + "}" * depth).encode()
        elif way < 0.85:
            events[at] = rng.choice(events)
        else:
            cut = rng.randint(0, len(events[at]))
            events[at] = events[at][:cut] + rng.choice(BYTES) + events[at][cut + rng.randint(0, 3) :]
    return b"".join(events)


def read_and_send_back(model, stream, rng):
    splitter, assembler, size = EventSplitter(), model.assembler(Request("", [], [])), rng.randint(20, 2000)
    events = [data for at in range(0, len(stream), size) for data in splitter.feed(stream[at : at + size])]
    for data in events + splitter.end():
        assembler.feed(data)
    reply = assembler.reply()
    reply.origin = model.origin
    assert Prices(1.0, 1.0).cost(reply.usage) >= 0
    assert (reply.cost or 0) >= 0
    logged = codec.decode(codec.encode(reply))
    results = [ToolResult(call.id, "done") for call in logged.calls]
    return model.encode(Request("", [], [UserMessage("go"), logged, *results]))


@pytest.mark.parametrize("option", ["openrouter", "anthropic", "openai"])
def test_a_damaged_stream_is_refused_or_usable(option):
    model, usable = unmounted(option), 0
    for seed in range(int(os.environ.get("FUZZ_SEEDS", 1000))):
        rng = random.Random(seed)
        stream = damaged(random_reply(rng).events(protocol(model)), rng)
        try:
            usable += bool(read_and_send_back(model, stream, rng))
        except ModelError as error:
            assert str(error).encode(), seed
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert usable > 200


def test_nesting_has_a_limit_that_brackets_in_text_do_not_meet():
    model, rng = unmounted("openrouter"), random.Random(0)
    assert read_and_send_back(model, chunk({"content": '"[{' * 500}), rng).count(b"[{") > 500
    with pytest.raises(ModelError, match="nested over 200 levels"):
        read_and_send_back(model, chunk({"reasoning_details": [{"a": json.loads("[" * 200 + "]" * 200)}]}), rng)


def test_impossible_figures_count_as_not_given():
    assembler = unmounted("openrouter").assembler(Request("", [], []))
    assembler.feed(json.dumps({"usage": {"prompt_tokens": 10**400, "completion_tokens": -1, "cost": -5}}).encode())
    assert (assembler.reply().usage, assembler.reply().cost) == (Usage(), None)
