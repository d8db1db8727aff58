"""Whatever a log holds, each command that reads it works or names the problem."""

import gc
import json
import os
import random
from pathlib import Path

import pytest
import zstandard

from dshconf.apps.cli.export import Atif, Html, Markdown
from dshconf.apps.cli.main import dispatch
from dshconf.compose.composer import HydraComposer
from dshconf.session import codec, store
from dshconf.session.events import ToolSpec
from dshconf.session.history import History
from dshconf.session.past import StoredSession
from dshconf.session.salvage import Salvage
from dshconf.session.search import excerpt
from dshconf.transcript.dsh.convert import Importer
from dshconf.transcript.dsh.patch import wording
from dshconf.transcript.terminal import Terminal
from dshconf.transcript.view import Transcript
from dshconf.util.errors import Failure

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
ODD = [None, True, -1, 0, 3, 10**20, 10**400, 1e300, -1e18, float("nan"), "", "x", "\0\ud800", "${", [], [[]], {}, [{}]]


def dsh_rows():
    def content(*blocks):
        return {"content": [{"type": "text", "text": "words"}, *blocks], "source": {"kind": "user", "model": "m"}}

    call = {"type": "tool-call", "id": "c", "name": "bash", "arguments": "{}"}
    image = {"type": "image", "attachment": {"attachmentId": "sha256:" + "0" * 64, "mediaType": "image/png"}}
    tool = {"name": "bash", "description": "d", "parameters": {"properties": {"command": {"description": "c"}}}}
    rows = [
        ("turn/start", {}),
        ("step/start", {}),
        ("system/message", {"message": content()}),
        ("user/message", content(image)),
        ("request/header", {"header": {"tools": [tool]}}),
        ("llm/retry", {"retry": 1, "delayMs": 5, "failure": {"code": "X", "message": "m"}}),
        ("assistant/message", {"message": content(call), "usage": {"inputTokens": 1, "outputTokens": 1}}),
        ("approval/asked", {"id": "q", "toolName": "bash", "callId": "c"}),
        ("approval/decided", {"id": "q", "outcome": "allowed"}),
        ("tool/result", {"message": content() | {"toolCallId": "c"}}),
        ("user/message", content()),
        ("todo/write", {"todos": []}),
        ("turn/end", {"reason": {"kind": "error", "error": {"message": "m"}}}),
    ]
    rows = [{"type": kind, "seq": seq, "time": 1e12, "data": data} for seq, (kind, data) in enumerate(rows)]
    rows[10]["surfaceOp"] = {"startSeq": 3, "endSeq": 9}
    return [{"type": "session", "version": 4, "id": "s", "createdAt": 1e12}, *rows]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        if key != "config":
            yield from places(node[key])


def mangled(rng, rows):
    """Values changed or lost, lines moved or repeated, and bytes flipped or cut."""
    rows = json.loads(json.dumps(rows))
    for _ in range(rng.randint(1, 2)):
        node, key = rng.choice(list(places(rows)))
        if rng.random() < 0.7:
            node[key] = json.loads(json.dumps(rng.choice(ODD)))
        elif rng.random() < 0.5:
            del node[key]
        else:
            rows.insert(rng.randrange(len(rows)), rng.choice(rows))
    data = bytearray("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode())
    if rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def survives(action):
    try:
        action()
    except Failure:
        return False
    return True


def read_every_way(path):
    excerpt(entry := store.describe(path), "greeting"), entry.row()
    survives(lambda: list(Terminal(False, 20).lines(Transcript.of(codec.read(path)))))
    for document in Markdown(), Html(), Atif():
        survives(lambda: document.render(path))  # noqa: B023
    return survives(lambda: History.of(StoredSession.forked(f"{path}@1").events))


@pytest.fixture(scope="module")
def recorded():
    return [*map(json.loads, (Path(__file__).parent / "format-1.jsonl").read_bytes().splitlines())]


@pytest.fixture
def config():
    return HydraComposer().compose(["profile=minimal"])


def test_a_mangled_log_is_read_or_refused_and_salvaged(tmp_path, recorded, config):
    path, opened = tmp_path / "log.jsonl", set()
    for seed in range(ROUNDS):
        print(seed)
        path.write_bytes(mangled(random.Random(seed), recorded))
        opened.add(read_every_way(path))
        if survives(lambda: codec.check_format(path.read_bytes(), path)):
            StoredSession.read(Salvage("lost").copy(path, config))
    assert opened == {True, False}


@pytest.mark.parametrize("config", [{}, {"plugins": 3}, {"tools": [], "plugins": {"log": 1}}, {"workspace": None}])
def test_a_log_with_a_broken_config_is_refused(tmp_path, recorded, config):
    start = recorded[0] | {"config": config and recorded[0]["config"] | config}
    (path := tmp_path / "log.jsonl").write_text(json.dumps(start) + "\n")
    with pytest.raises(Failure, match="config"):
        dispatch(["replay", str(path)])
    gc.unfreeze()


def test_a_mangled_dsh_log_is_imported_or_refused(tmp_path, config):
    source, path, imported = tmp_path / "dsh.jsonl", tmp_path / "log.jsonl", set()
    for seed in range(ROUNDS):
        print(seed)
        data = mangled(rng := random.Random(seed), dsh_rows())
        source.write_bytes(zstandard.compress(data)[: rng.choice([None, -9])] if rng.random() < 0.1 else data)
        importer = Importer(source, {"missing_image": "gone", "no_output": "none"})
        imported.add(worked := survives(lambda: importer.load(config)))  # noqa: B023
        if worked:
            path.write_bytes(b"".join(codec.encode(event) + b"\n" for event in importer.events))
            StoredSession.read(path)
            read_every_way(path)
            wording(importer.header, {"bash": ToolSpec("bash", "", {"properties": {"command": {}}})})
    assert imported == {True, False}
