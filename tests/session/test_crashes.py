import asyncio
import json
import random
from pathlib import Path

import pytest
from scripted import HANG, Raw, Reply, chunk, failure

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.apps.cli.replay.session import replay
from dshconf.compose.composer import HydraComposer
from dshconf.models.base import Delta
from dshconf.session import codec, store
from dshconf.session.events import FORMAT, AssistantMessage, select
from dshconf.session.past import StoredSession
from dshconf.toolbox import ToolStarted

CALLS = [
    ("str_replace_editor", {"command": "view", "path": "."}),
    ("str_replace_editor", {"command": "view", "path": "没有\u2028"}),
    ("bash", {"command": "echo é"}),
    ("bash", '{"comm'),
    ("nope", {}),
]


def record(rng, server, minimal):
    """Turns with retries, errors, several calls a step, and cancels in a stream or a tool."""

    def reply(_):
        calls = Reply("so", rng.choices(CALLS, k=rng.randint(1, 4)), "hm", rng.choice(["", "", "length"]))
        return rng.choice([calls] * 5 + ["done", failure(500), failure(400), Raw([chunk({"content": "wait"}), HANG])])

    async def turns():
        async with dshconf.agent_for(*minimal, "permissions=full-access") as agent:
            agent.ctx.on(Delta, lambda delta: delta.text == "wait" and agent.cancel())
            agent.ctx.on(ToolStarted, lambda _: rng.random() < 0.1 and agent.cancel())
            agent.ctx.on(ToolStarted, lambda _: rng.random() < 0.1 and agent.steer("also this"))
            for _ in range(4):
                await agent.run("任务")
            return agent.log.path

    server.fallback = reply
    path = asyncio.run(turns())
    server.fallback = "ok"
    return path


@pytest.mark.parametrize("seed", range(5))
def test_a_log_cut_at_any_byte_resumes_and_loses_no_whole_event(server, minimal, seed):
    path = record(rng := random.Random(seed), server, minimal)
    data = path.read_bytes()
    ends = [index for index, byte in enumerate(data) if byte == 10]
    anywhere = [rng.randint(*ends[line : line + 2]) for line in rng.choices(range(len(ends) - 1), k=8)]
    for cut in [*anywhere, rng.choice(ends), rng.choice(ends) + 1]:
        path.write_bytes(data[:cut])
        assert dshconf.run("go on", f"resume={path.stem}").text == "ok"  # the server refuses a broken history
        assert path.read_bytes().startswith(data[: max(end for end in ends if end <= cut) + 1])
        events = StoredSession.read(path).events
        calls = [call.id for reply in select(events, AssistantMessage) for call in reply.calls]
        assert [event.call for event in events if event.type == "tool/result"] == calls
    outcome = asyncio.run(replay(StoredSession.read(path), HydraComposer()))
    assert (outcome.difference, outcome.requests) == (None, StoredSession.read(path).step)


@pytest.mark.parametrize("seed", range(3))
def test_damage_names_its_line_and_a_salvaged_copy_resumes(server, minimal, capsys, seed):
    path = record(rng := random.Random(seed), server, minimal)
    lines = path.read_bytes().split(b"\n")
    for index in [0, *rng.sample(range(1, len(lines) - 2), 3)]:
        broken = rng.choice([[b"\0\xff" + lines[index][9:]], []])  # garbled, or gone
        path.write_bytes(damaged := b"\n".join([*lines[:index], *broken, *lines[index + 1 :]]))
        with pytest.raises(dshconf.Failure, match=f"(?s)damaged at line {index + 1}:.*sessions salvage"):
            dshconf.run("go on", f"resume={path.stem}")
        assert dispatch(["sessions", "salvage", path.stem, *minimal]) == 0
        copy = capsys.readouterr().out.strip()
        assert len(codec.read(store.find(copy))) >= len(lines) - 6
        assert dshconf.run("go on", f"resume={copy}").text == "ok"
        assert path.read_bytes() == damaged


def test_a_newer_format_is_refused_and_not_called_damage(tmp_path):
    (path := tmp_path / "new.jsonl").write_text(json.dumps({"type": "session/start", "version": FORMAT + 1}) + "\n")
    with pytest.raises(dshconf.Failure, match="upgrade dshconf"):
        codec.read(path)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_format_still_opens(server, workspace, version):
    path = Path(__file__).parent / f"format-{version}.jsonl"
    assert [event.type for event in codec.read(path) if type(event).__name__ == "Extension"] == ["example/note"]
    server.script("ok")
    assert dshconf.run("go on", f"fork={path}", f"model.base_url={server.url}", f"workspace={workspace}").text == "ok"
    assert server.results == ["(pruned)"]
    assert server.requests[0].json["messages"][1]["content"] == "The user asked for a greeting."
