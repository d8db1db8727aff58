import base64
import hashlib
import json

import pytest
import zstandard
from transcripts import PIXEL

import dshconf
from dshconf.session import codec, store
from dshconf.session.events import Parent, Usage
from dshconf.session.history import History
from dshconf.transcript.dsh import reader
from dshconf.util.errors import ConfigError, Failure

PROMPT = " Be {{ brief }} {% if %}: ${oc.env:HOME} \\${x} ${ 修复\x85\n\n"
DESCRIPTION = "Runs ${it}\n  * {# as is #} \\\n"


def text(words):
    return {"type": "text", "text": words}


class DshLog:
    """Writes what dsh would, in either format."""

    def __init__(self, version):
        self.version = version
        self.rows = [{"type": "session", "version": version, "id": "session-1", "createdAt": 1e12, "cwd": "/elsewhere"}]

    def add(self, kind, replaces=(), **data):
        seq, names = len(self.rows) - 1, ("startSeq", "endSeq") if self.version else ("start", "end")
        self.rows.append({"type": kind, "seq": seq, "time": 1e12 + 100 * seq, "data": data})
        if replaces:
            self.rows[-1]["surfaceOp"] = {"op": "replace", **dict(zip(names, replaces, strict=True))}
        return seq

    def user(self, *blocks, kind="user", replaces=()):
        return self.add("user/message", replaces, content=blocks, source={"kind": kind})

    def reply(self, *blocks):
        usage = {"inputTokens": 10, "cacheReadTokens": 30, "outputTokens": 5}
        return self.add("assistant/message", message={"content": blocks, "source": {"model": "flash"}}, usage=usage)

    def result(self, words, replaces=()):
        flat = {"toolCallId": "c1", "content": [text(words)], "isError": False}
        message = flat if self.version else {"content": [{"type": "tool-result", **flat}]}
        return self.add("tool/result", replaces, message=message)

    def session(self):
        schema = {"properties": {"command": {"description": "1e3"}, "timeoutMs": {"description": "Milliseconds"}}}
        tools = [{"name": name, "description": DESCRIPTION, "parameters": schema} for name in ("bash", "ralph")]
        self.add("turn/start", turn=1), self.add("step/start")
        if self.version:
            self.add("system/message", message={"content": [text(PROMPT)]})
        self.first = self.user(text("go \ud83d"))
        self.user(text("It is Monday."), kind="runtime-context")
        self.add("request/header", header={"tools": tools} | ({} if self.version else {"system": PROMPT}))
        self.add("llm/retry", retry=1, delayMs=500, failure={"code": "SERVER", "message": "overloaded"})
        self.rows.append({"type": "text-chunks", "seq0": 0, "time0": 0, "data": {}})
        call = {"type": "tool-call", "id": "c1", "name": "bash", "arguments": '{"command": "ls"}'}
        self.reply({"type": "reasoning", "text": "Look."}, call)
        self.add("approval/asked", id="q", toolName="bash", callId="c1")
        self.add("approval/decided", id="q", outcome="allowed-once")
        self.output = self.result("a.txt")
        self.add("todo/write", todos=[]), self.add("step/end"), self.add("step/start")
        self.last = self.reply(text("One file."))
        self.add("step/end"), self.add("turn/end", reason={"kind": "completed"})
        return self

    def lines(self):
        return [json.dumps(row).encode() + b"\n" for row in self.rows]


@pytest.fixture(params=[0, 4])
def dsh(request):
    return DshLog(request.param).session()


@pytest.fixture
def imported(command, workspace):
    def imported(lines, *words):
        (workspace / "session.jsonl").write_bytes(b"".join(lines))
        return codec.read(store.find(command("import", "session.jsonl", *words).strip()))

    return imported


def said(events):
    return [message.text for message in History.of(events).messages]


def test_an_import_is_an_ordinary_session(dsh, imported, command, workspace):
    events = imported(dsh.lines())
    assert [event.type for event in events] == [
        "session/start", "turn/start", "user/message", "user/message", "request/header", "step/start", "model/failure",
        "assistant/message", "approval/asked", "approval/decided", "tool/result", "dsh/todo/write", "step/start",
        "assistant/message", "turn/end",
    ]  # fmt: skip
    assert (events[0].parent, events[0].time) == (Parent("session-1", 0, "import"), 1e9)
    assert events[0].config["workspace"] == str(workspace)
    assert History.of(events).usage == Usage(80, 10, 60)
    assert next(store.entries()).title == "go \ufffd"
    assert "Injected by runtime-context" in command("show", "last")
    request = json.loads(command("show", "last", "step=2"))
    assert [message["content"] or "" for message in request["messages"]] == [
        PROMPT, "go \ufffd", "It is Monday.", "", "a.txt",
    ]  # fmt: skip


def test_a_fork_of_an_import_runs_on_with_the_exact_wording(dsh, imported, server, workspace):
    session = imported(dsh.lines(), "out=official.yaml")[0].id
    server.script("Forked.")
    patch = workspace / "official.yaml"
    result = dshconf.run("and now?", f"fork={session}@1", f"model.base_url={server.url}", f"--patch={patch}")
    assert result.text == "Forked."
    request = server.requests[0].json
    contents = [message["content"] for message in request["messages"]]
    assert (contents[0], contents[4]) == (PROMPT, "a.txt")
    assert "One file." not in contents
    tool = request["tools"][0]["function"]
    assert (tool["description"], tool["parameters"]["properties"]["command"]["description"]) == (DESCRIPTION, "1e3")
    assert '# No counterpart: {"bash.timeoutMs": "Milliseconds"}' in patch.read_text()


def test_the_patch_never_replaces_a_file(dsh, imported, workspace, home):
    (workspace / "mine.yaml").write_text("mine")
    with pytest.raises(ConfigError, match="exists already"):
        imported(dsh.lines(), "out=mine.yaml")
    assert (workspace / "mine.yaml").read_text() == "mine"
    assert not list(home.glob("sessions/*"))


def test_compressed_torn_and_resaved_logs_read_like_clean_ones(dsh, imported):
    lines = dsh.lines()
    frames = [zstandard.compress(line) for line in lines]
    resaved = [b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n\r\n") for line in lines)]
    clean = imported(lines)[1:]
    for form in (frames, [*frames, frames[1][:-9]], [*lines, b'{"type": "tu\xc3'], resaved):
        assert imported(form)[1:] == clean


def test_compactions_change_the_history_as_they_did_in_dsh(dsh, imported):
    pruned = dsh.result("a…", replaces=(dsh.output, dsh.output))
    assert said(imported(dsh.lines()))[3] == "a…"
    summary = dsh.user(text("First summary"), replaces=(dsh.first, pruned))
    assert said(imported(dsh.lines())) == ["First summary", "One file."]
    dsh.user(text("Next")), dsh.user(text("Second summary"), replaces=(summary, dsh.last))
    assert said(imported(dsh.lines())) == ["Second summary", "Next"]


def test_a_summary_can_end_at_a_change_of_tools(imported):
    dsh = DshLog(4).session()
    change = dsh.add("developer/message", message={"content": []})
    dsh.rows[-1]["surfaceOp"] = "append"
    dsh.user(text("Next")), dsh.user(text("Summary"), replaces=(dsh.first, change))
    assert said(imported(dsh.lines())) == ["Summary", "Next"]


def test_images_come_from_the_attachments_beside_the_log(dsh, imported, workspace):
    digest = hashlib.sha256(data := base64.b64decode(PIXEL)).hexdigest()
    dsh.user({"type": "image", "attachment": {"attachmentId": f"sha256:{digest}", "mediaType": "image/png"}})
    assert "no longer available" in imported(dsh.lines())[-1].text
    (folder := workspace / "attachments/v1/objects" / digest[:2]).mkdir(parents=True)
    (folder / digest).write_bytes(data)
    assert imported(dsh.lines())[-1].images[0].data == PIXEL


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        (0, b"hello\n", "not a dsh session log"),
        (0, b'{"type": "session", "version": 5}\n', "format 5"),
        (0, b'{"type": "session/start"}\n', "dshconf log already"),
        (0, b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "damaged"),
        (3, b"{oops\n", "damaged at line 4"),
        (3, b'{"type": "user/message", "seq": 2, "time": 1, "data": {}}\n', "malformed user/message at line 4"),
    ],
)
def test_a_bad_log_is_named_and_nothing_is_stored(imported, home, line, content, message):
    lines = DshLog(4).session().lines()
    lines[line] = content
    with pytest.raises(Failure, match=message):
        imported(lines)
    assert not list(home.glob("sessions/*"))


def test_a_small_file_that_unpacks_to_too_much_is_refused(imported, monkeypatch):
    monkeypatch.setattr(reader, "_MOST_BYTES", 2_000_000)
    with pytest.raises(ConfigError, match="over 2 MB"):
        imported([zstandard.compress(b"\n" * 1_000_000)] * 10_000)
