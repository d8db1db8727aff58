import fcntl
import gc
import itertools
import json

import pytest
from scripted import Reply, bash, failure
from support import KEY

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.session import codec
from dshconf.session.config import Config
from dshconf.session.events import Event, StepStart, select
from dshconf.session.history import History


def test_every_request_is_rebuilt_from_the_file_alone(play, server, home):
    first = Reply("é\u2028", [("bash", {"command": r"printf 'a\0\377'"}), ("nope", "{")], reasoning="hm")
    play(first, failure(500), bash("echo 文"))
    (path,) = (home / "sessions").iterdir()
    events = codec.read(path)
    model = HydraComposer().build(Config(events[0].config), "model")
    rebuilt = [model.encode(History.of(events[: step.seq]).request()) for step in select(events, StepStart)]
    assert rebuilt == list(dict.fromkeys(request.body for request in server.requests))
    assert all(later.startswith(earlier[:-2]) for earlier, later in itertools.pairwise(rebuilt))
    assert [event.seq for event in events] == list(range(len(events)))
    assert (path.stat().st_mode & 0o777, home.stat().st_mode & 0o777) == (0o600, 0o700)


def test_no_credential_is_logged_or_sent_back(play, server, home, workspace):
    (workspace / ".env").write_text(f"KEY={KEY}")
    headers = ["model.headers.x-a=${oc.env:DEEPSEEK_API_KEY}", "model.headers.x-team=literal-value"]
    assert play(bash("cat .env"), overrides=headers) == ["KEY=[key removed]"]
    text = next((home / "sessions").iterdir()).read_text()
    assert KEY not in text
    assert "literal-value" not in text
    assert server.requests[0].headers["x-a"] == KEY


def test_a_call_is_on_disk_before_it_runs(shell, home):
    (seen,) = shell(f"tail -1 {home}/sessions/*", overrides=["permissions=full-access"])
    assert "tail -1" in json.loads(seen)["calls"][0]["arguments"]


def test_the_writer_holds_a_lock(server, minimal, home):
    refused = []

    def try_to_lock(_):
        with next((home / "sessions").iterdir()).open() as file, pytest.raises(BlockingIOError) as caught:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        refused.append(caught)

    server.script("done")
    dshconf.run("go", *minimal, on_event=try_to_lock)
    assert refused


def test_a_plugins_event_survives_without_the_plugin():
    class Mood(Event, tag="mine/mood"):
        level: int

    line = codec.encode(Mood(3, seq=4, time=1.5))
    event = codec.decode(line)
    assert (event.type, event.seq, json.loads(codec.encode(event))) == ("mine/mood", 4, json.loads(line))
    assert list(select([event], Mood)) == [Mood(3, seq=4, time=1.5)]


def test_a_task_that_is_not_utf8_is_logged(play, logged):
    play(overrides=["task=caf\udce9"])
    assert logged("session/start")[0]["config"]["task"] == "caf\ufffd"


def test_a_long_log_is_read_without_repeated_collections(tmp_path):
    (path := tmp_path / "long.jsonl").write_bytes(b'{"type":"tool/result","call":"c","text":"t"}\n' * 20_000)
    before = gc.get_stats()[0]["collections"]
    assert len(codec.read(path)) == 20_000
    assert (gc.get_stats()[0]["collections"] - before <= 2, gc.isenabled()) == (True, True)
