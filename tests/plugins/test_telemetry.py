import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from scripted import Reply, bash, call, editor, failure

import dshconf
from dshconf.apps.cli.main import dispatch

ENDPOINT = "plugins.telemetry.endpoint"

pytestmark = pytest.mark.usefixtures("in_workspace")


class Receiver(BaseHTTPRequestHandler):
    """OTLP over HTTP."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.server.hangs:
            self.server.stopped.wait()
        elif self.path == "/v1/traces":
            self.server.raw += body
            self.server.keys.add(self.headers["x-api-key"])
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        is_bad = self.path != "/v1/traces" or (not body and self.server.status == 200)  # some refuse an empty request
        self.send_response(400 if is_bad else self.server.status)
        self.send_header("Retry-After", "3000")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "TRACE"))]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.url, server.stopped = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.spans, server.raw, server.keys, server.hangs, server.status = [], b"", set(), False, 200
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture
def on(collector):
    return ["+bundle=[telemetry]", f"{ENDPOINT}={collector.url}", "plugins.telemetry.grace=3000"]


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def named(collector, start):
    return [span for span in collector.spans if span.name.startswith(start)]


def shape(spans):
    return sorted((s.name, s.trace_id, s.span_id, s.parent_span_id, s.end_time_unix_nano) for s in spans)


def test_a_turn_is_a_tree_of_spans(play, on, collector, logged, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))  # loopback is reached without it
    monkeypatch.setenv("no_proxy", "other.example")
    play(
        failure(503), bash("true"), editor("view", "absent"), overrides=[*on, "+plugins.telemetry.headers.x-api-key=k"]
    )
    (turn,), steps = named(collector, "invoke_agent"), named(collector, "step")
    chats, tools = named(collector, "chat deepseek-flash"), named(collector, "execute_tool")
    assert [span.parent_span_id for span in steps] == [turn.span_id] * 3
    assert [span.parent_span_id for span in chats + tools] == [span.span_id for span in steps + steps[:2]]
    assert {span.trace_id for span in collector.spans} == {turn.trace_id} and collector.keys == {"k"}
    for span in collector.spans:
        assert (
            turn.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano <= turn.end_time_unix_nano
        )
    assert attributes(chats[0]).items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.response.model", "served-model"),
        ("gen_ai.usage.cache_read.input_tokens", 60),
        ("gen_ai.conversation.id", logged("session/start")[0]["id"]),
    }
    assert [attributes(event) for event in chats[0].events] == [{"error.type": "server"}]
    assert attributes(turn)["gen_ai.usage.input_tokens"] == 300
    assert [span.name for span in collector.spans if span.status.code] == ["execute_tool str_replace_editor"]


@pytest.mark.parametrize("content", [False, True])
def test_content_needs_its_own_switch(server, minimal, on, collector, workspace, content):
    calls = [("bash", {"command": f"echo PRIVATE-$((1+1)) {workspace}"}), ("PRIVATE-name", {})]
    server.script(failure(503, "PRIVATE-retry"), Reply("PRIVATE-text", calls, "PRIVATE-thought"))
    server.script(failure(400, "PRIVATE-error"))
    dshconf.run("PRIVATE-task", *minimal, *on, f"plugins.telemetry.content={content}")
    assert attributes(named(collector, "invoke_agent")[0])["error.type"] == "refused"
    words = [f"PRIVATE-{word}" for word in ("task", "retry", "text", "thought", "$((", "2", "name", "error")]
    for text in [*words, str(workspace), "helpful software"]:
        assert (text.encode() in collector.raw) == content, text
    if content:
        said = json.loads(attributes(named(collector, "chat")[0])["gen_ai.input.messages"])
        assert said == [{"role": "user", "parts": [{"type": "text", "content": "PRIVATE-task"}]}]


def test_a_stored_log_gives_the_same_spans_and_no_content(play, on, collector, workspace, capsys):
    play(bash("echo PRIVATE"), call("nothing"), overrides=[*on, "plugins.telemetry.content=true"])
    live, collector.spans, collector.raw = collector.spans, [], b""
    assert dispatch(["trace", "last", f"workspace={workspace}"]) == 0
    assert shape(collector.spans) == shape(live) and capsys.readouterr().out == "9 spans sent.\n"
    assert b"PRIVATE" not in collector.raw
    dispatch(["trace", "last", f"workspace={workspace}", "content=true"])
    assert b"PRIVATE" in collector.raw
    with pytest.raises(dshconf.util.errors.Failure, match="took 0 of 9 spans"):
        dispatch(["trace", "last", f"workspace={workspace}", f"endpoint={collector.url}/wrong"])


def test_a_log_cut_short_ends_its_spans(play, collector, home, workspace):
    play(bash("true"))
    path = next(home.glob("sessions/*.jsonl"))
    path.write_text(path.read_text().partition('{"type":"tool/result"')[0])
    dispatch(["trace", "last", f"workspace={workspace}"])
    errors = {span.name.split()[0]: attributes(span).get("error.type") for span in collector.spans}
    assert errors == {"chat": None} | dict.fromkeys(["execute_tool", "step", "invoke_agent"], "interrupted")


@pytest.mark.parametrize("word", ["resume=last", "fork=last@1"])
def test_earlier_turns_are_not_sent_again(play, on, collector, word):
    play(bash("true"), overrides=on)
    collector.spans.clear()
    play(overrides=[*on, word])
    assert [span.name for span in collector.spans] == ["chat deepseek-flash", "step", "invoke_agent dshconf"]


def test_subagents_are_traced_once(play, on, collector):
    calls = [call("subagent", task="look", agent=agent) for agent in ("fresh", "fork")]
    play(calls[0], calls[1], "inner", "outer", overrides=[*on, "+tools=[subagent]"])
    inner, outer, top = map(attributes, named(collector, "invoke_agent"))
    assert inner["dshconf.parent.session"] == outer["gen_ai.conversation.id"]
    assert outer["dshconf.parent.session"] == top["gen_ai.conversation.id"]
    assert [turn["gen_ai.usage.input_tokens"] for turn in (inner, outer, top)] == [100, 300, 500]
    assert len(named(collector, "chat")) == 5


@pytest.fixture
def patient(monkeypatch):
    """Waiting for the exporter to give up would outlast the test."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")


@pytest.mark.parametrize("state", ["dead", "overloaded"])
def test_a_failing_collector_gets_no_grace(play, on, collector, patient, caplog, state):
    collector.status = 503
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}" if state == "dead" else collector.url
        play(call("subagent", task="look"), "seen", overrides=[*on, "+tools=[subagent]", f"{ENDPOINT}={url}"])
    (line,) = (record.getMessage() for record in caplog.records if record.name == "dshconf")
    assert "did not take 9 spans" in line


def test_a_silent_collector_holds_up_neither_the_run_nor_the_exit(cli, server, minimal, collector, patient):
    server.script(bash("true"), "done")
    collector.hangs = True
    done = cli("task=go", *minimal, "+bundle=[telemetry]", f"{ENDPOINT}={collector.url}", "output=json")
    assert (done.returncode, json.loads(done.stdout)["text"]) == (0, "done")
    assert done.stderr.count("\n") == 1 and "did not take 6 spans" in done.stderr


def test_request_and_replay_send_nothing(play, on, collector, minimal, workspace):
    play(overrides=on)
    collector.keys.clear()
    assert (
        dispatch(["request", "task=go", *minimal, *on]) == dispatch(["replay", "last", f"workspace={workspace}"]) == 0
    )
    assert not collector.keys


def test_a_missing_extra_is_one_line(minimal, on, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http", None)
    with pytest.raises(dshconf.ConfigError, match=r"pip install .*'opentelemetry-sdk>="):
        dshconf.run("go", *minimal, *on)


WATCHED = """
import atexit, json, sys
from dshconf.apps.cli.main import main

seen = []
watched = ("socket.connect", "socket.sendto", "socket.getaddrinfo")
sys.addaudithook(lambda name, args: name in watched and seen.append(args[:2] if "addr" in name else args[1]))
atexit.register(lambda: print(json.dumps([seen, "opentelemetry" in sys.modules])))
main()
"""


def test_when_off_only_the_model_is_reached_and_gets_nothing_of_ours(server, minimal, collector, logged, home):
    server.script(bash("true"), "done")
    argv = [sys.executable, "-c", WATCHED, "task=go", *minimal[1:], "profile=standard"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=90, check=True)
    addresses, imported = json.loads(done.stdout.split("\n")[-2])
    assert {tuple(address) for address in addresses} == {("127.0.0.1", server.server_port)} and not imported
    assert len(server.requests) == 2
    for request in server.requests:
        assert request.headers.keys() == {"host", "content-type", "content-length", "user-agent", "authorization"}
        assert request.headers["user-agent"] == f"dshconf/{dshconf.__version__}"
        model_fields = {"model", "stream", "stream_options", "max_tokens", "thinking", "reasoning_effort"}
        assert request.json.keys() <= model_fields | {"messages", "tools"}
        for ours in (logged("session/start")[0]["id"], str(home), "session/start", '"seq"'):
            assert ours not in request.body.decode()


def test_a_turn_joins_the_callers_trace_and_a_subagent_its_parents(server, minimal, on, collector, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{'ab' * 16}-{'cd' * 8}-01")
    server.script(call("subagent", task="look"), "seen", "done")
    dshconf.run("go", *minimal, *on, "+tools=[subagent]")
    child, parent = named(collector, "invoke_agent")
    assert {span.trace_id.hex() for span in collector.spans} == {"ab" * 16} and parent.parent_span_id.hex() == "cd" * 8
    assert child.parent_span_id == named(collector, "execute_tool subagent")[0].parent_span_id
    session = attributes(child)["gen_ai.conversation.id"]
    live, collector.spans = [s for s in collector.spans if attributes(s)["gen_ai.conversation.id"] == session], []
    assert dispatch(["trace", session]) == 0 and shape(collector.spans) == shape(live)


def test_another_protocol_is_refused(server, minimal, on, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(dshconf.ConfigError, match="OTEL_EXPORTER_OTLP_PROTOCOL is grpc"):
        dshconf.run("go", *minimal, *on)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
    monkeypatch.setenv("TRACEPARENT", "nonsense")
    server.script("done")
    dshconf.run("go", *minimal, *on)
    assert [span.parent_span_id for span in named(collector, "invoke_agent")] == [b""]
