import json
import random

import pytest
from scripted import DONE, HANG, Raw, Reply, bash, chunk, failure
from support import KEY

import dshconf
from dshconf.models.sse import EventSplitter


def calls(*pieces):
    return Raw([*(chunk({"tool_calls": [piece]}) for piece in pieces), chunk({}, "stop"), DONE])


def piece(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


A, B = '{"command": "echo a"}', '{"command": "echo b"}'


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(A[:4], "bash", index=0, id="x"), piece(B, "bash", index=1, id="y"), piece(A[4:], "", index=0, id="")],
        [piece(A[:4], "bash", id="x"), piece(A[4:]), piece(B, "bash", id="y")],
        [piece(A, "bash", index=0, id="x"), piece(B, "bash", index=0, id="y")],
        [piece(A, "bash", index=0), piece(B, "bash", index=0)],
        [piece(json.loads(A), "bash", index=0, id="x"), piece(B, "bash", index=1, id="x")],
        [piece(A[:4], "bash", index=0, id="x"), piece(A[4:], "bash", index=0), piece(B, "bash", index=1, id="y")],
        [piece(A, "bash", index=0, id="x"), piece("", "bash", index=0), piece(B, "bash", id="y"), piece("", index=5)],
    ],
    ids=["empty later", "no index", "index always 0", "no id", "object and same id", "name repeated", "hollow pieces"],
)
def test_quirky_call_deltas(play, logged, pieces):
    assert play(calls(*pieces)) == ["a", "b"]
    assert len({event["call"] for event in logged("tool/result")}) == 2


def test_deepseek_gets_its_settings_its_key_and_its_reasoning_back(play, server, long_linger):
    play(Reply(calls=bash("true").calls, reasoning="think"), bash("true"))
    request = server.requests[-1]
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (request.json["thinking"], request.json["reasoning_effort"]) == ({"type": "enabled"}, "high")
    replies = [m for m in request.json["messages"] if m["role"] == "assistant"]
    assert [(m["content"], m["reasoning_content"]) for m in replies] == [("", "think"), ("", "")]
    assert server.connections == 1


@pytest.mark.parametrize("model", ["ollama", "llamacpp", "compatible"])
def test_other_servers_get_no_key_and_reasoning_under_their_own_name(play, server, model):
    play(Raw([chunk({"reasoning": "hm"}), *bash("true").pieces(0)]), overrides=[f"model={model}"])
    request = server.requests[-1]
    assert "authorization" not in request.headers
    assert "thinking" not in request.json
    assert request.json["messages"][2]["reasoning"] == "hm"


@pytest.mark.parametrize(("streamed", "text"), [("<think>hm</think>\n\nSo.", "So."), ("<think>hm", "")])
def test_think_tags(server, minimal, logged, streamed, text):
    server.script(Reply(streamed, finish="length"))
    assert dshconf.run("go", *minimal, "model.think_tags=true").text == text
    assert logged("assistant/message")[0]["reasoning"] == "hm"


def test_odd_characters_in_a_stream(server, minimal):
    half = b'data: {"choices":[{"delta":{"content":"\\ud83d\\u0000"}}]}\r\n\r\n'
    server.script(Raw([b": hello\n\n", chunk({"content": "a\u2028b\x85"}), half, chunk({}, "stop"), DONE]))
    assert dshconf.run("go", *minimal).text == "a\u2028b\x85\ufffd\ufffd"


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (failure(500), "server"),
        (failure(429), "rate_limit"),
        (Raw([chunk({"content": "x"})], cut=True), "transport"),
        (Raw([chunk({"content": "x"})]), "transport"),
        (Raw([chunk({"content": "x"}), *[b": keep-alive\n\n", 0.05] * 600]), "stall"),
        (Raw([b'data: {"error": {"message": "overloaded"}}\n\n']), "server"),
        (Raw([b"data: {nonsense\n\n"]), "server"),
        (Reply(), "empty"),
    ],
)
def test_a_passing_failure_is_logged_and_retried(server, minimal, logged, bad, kind):
    server.script(bad)
    server.fallback = "whole"  # on a loaded machine, it may stall too
    impatient = ["model.stall=0.5", "plugins.retry.stall_retries=9"] * (kind == "stall")
    assert dshconf.run("go", *minimal, *impatient).text == "whole"
    kinds = [event["kind"] for event in logged("model/failure")]
    assert kinds == [kind] or set(kinds) == {kind} == {"stall"}
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (failure(401, f"bad key {KEY}"), "auth"),
        (failure(402, "Insufficient Balance"), "quota"),
        (failure(429, "You exceeded your current quota"), "quota"),
        (failure(400, "This model's maximum context length is 5"), "overflow"),
        (Raw([b"<html>sign in</html>"]), "refused"),
    ],
)
def test_a_lasting_failure_ends_the_turn_at_once(server, minimal, bad, cause):
    server.script(bad)
    result = dshconf.run("go", *minimal)
    assert (result.status, result.cause, len(server.requests)) == ("failed", cause, 1)
    assert KEY not in result.error


def test_retry_after_is_honoured_up_to_a_cap_and_retries_run_out(server, minimal, logged):
    server.script(failure(429, retry_after="0.1"), failure(429, retry_after="999999"), failure(503))
    result = dshconf.run("go", *minimal, "plugins.retry.retries=2", "plugins.retry.longest_wait=0.2")
    assert [event.get("wait") for event in logged("model/failure")] == [0.1, 0.2, None]
    assert result.error == "HTTP 503: scripted failure"


def test_a_server_that_holds_the_response_open_does_not_hold_the_turn(server, minimal):
    server.script(Raw([*Reply("whole").pieces(0), HANG]))
    assert dshconf.run("go", *minimal).text == "whole"


def test_proxies(server, minimal, monkeypatch):
    server.script("through the proxy")
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    assert dshconf.run("go", *minimal, "model.base_url=http://127.0.0.2:9/v1").text == "through the proxy"
    assert server.requests[0].path == "http://127.0.0.2:9/v1/chat/completions"
    direct = [*minimal, "model.base_url=http://127.0.0.2:9/v1", "plugins.retry.retries=0"]
    monkeypatch.setenv("NO_PROXY", "127.0.0.2")
    assert (dshconf.run("go", *direct).cause, len(server.requests)) == ("transport", 1)
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.delenv("HTTP_PROXY")
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:9")
    assert dshconf.run("go", *direct).cause == "transport"


@pytest.mark.parametrize("seed", range(30))
def test_events_do_not_depend_on_how_the_bytes_arrive(seed):
    rng = random.Random(seed)
    end = rng.choice([b"\n", b"\r\n", b"\r"])
    events = [[rng.choice([b"a", b" b", "\u2028".encode(), b":"]) for _ in range(rng.randint(1, 3))] for _ in range(20)]
    stream = b"".join(b": c" + end + b"".join(b"data: " + line + end for line in lines) + end for lines in events)
    splitter, found = EventSplitter(), []
    while stream:
        size = rng.randint(0, 9)
        found, stream = found + splitter.feed(stream[:size]), stream[size:]
    assert found == [b"\n".join(lines) for lines in events]
