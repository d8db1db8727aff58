"""The real command on a PTY, read through a terminal emulator."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pyte
import pytest
from ptyprocess import PtyProcess
from scripted import HANG, Raw, Reply, bash, call, chunk, editor, failure
from sshd import SSHD, Sshd
from support import require, running, unique_sleep, wait_for

import dshconf

EVIL = "\x1b]0;title\x07\x1b[2J\x9b\x1b[6n"
ESC, CTRL_C, CTRL_D, CTRL_O, UP = "\x1b", "\x03", "\x04", "\x0f", "\x1b[A"


class Terminal:
    """It is tall enough that nothing scrolls away."""

    def __init__(self, words):
        self.screen, self.raw = pyte.Screen(100, 300), b""
        self.stream = pyte.ByteStream(self.screen)
        argv = [sys.executable, "-m", "dshconf", *words]
        self.process = PtyProcess.spawn(argv, dimensions=(300, 100), env=os.environ | {"TERM": "xterm"})

    @property
    def text(self):
        rows = (row for _, row in sorted(self.screen.buffer.items()))
        return "\n".join("".join(row[x].data for x in range(max(row, default=-1) + 1)).rstrip() for row in rows).strip()

    def read(self):
        if select.select([self.process.fd], [], [], 0.05)[0]:
            self.raw += (data := self.process.read(1 << 16))
            self.stream.feed(data)

    def see(self, text, idle=False):
        deadline = time.monotonic() + 60
        while text not in (shown := self.text) or (idle and ("esc cancels" in shown or " · context " not in shown)):
            assert time.monotonic() < deadline, f"{text!r} is not in:\n{shown}"
            self.read()

    def type(self, keys):
        os.write(self.process.fd, keys.encode())

    def send(self, line, until, idle=True):
        self.type(f"{line}\r")
        self.see(until, idle)

    def status(self):
        with pytest.raises(EOFError):
            for _ in range(1200):
                self.read()
        return self.process.wait()


@pytest.fixture
def terminal(minimal):
    opened = []

    def terminal(*words, until=" · context "):
        opened.append(Terminal([*minimal, *words] if not any(word.startswith("resume=") for word in words) else words))
        opened[-1].see(until)
        return opened[-1]

    yield terminal
    for each in opened:
        each.process.close(force=True)


def said(server):
    return [message["content"] for message in server.requests[-1].json["messages"] if message["role"] == "user"]


def test_first_use_asks_for_a_key_and_again_if_it_is_refused(terminal, server, home, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    key = "a-key-of-no-usual-shape"
    server.script(failure(401), "hello", "noted")
    chat = terminal(until="no API key in DEEPSEEK_API_KEY")
    chat.send("", "/v1.\n\n❯")  # skipped, so the first message asks
    chat.send("hi", "Enter alone skips")
    chat.send("two words", "That is not a key")
    chat.send("mistyped-0123456789", "The key was refused")
    chat.send(key, "hello")
    assert (said(server), server.requests[-1].headers["authorization"]) == (["hi"], f"Bearer {key}")
    assert not any(secret in chat.raw for secret in (key.encode(), b"mistyped"))
    chat.send(f"my key is {key}", "noted")
    chat.type(CTRL_D)
    assert chat.status() == 0
    assert json.loads((home / "keys.json").read_text()) == {"DEEPSEEK_API_KEY": key}
    assert [line for line in (home / "history").read_text().split("\n") if line.startswith("+")] == ["+hi"]
    assert {(home / name).stat().st_mode & 0o777 for name in ("keys.json", "history")} == {0o600}


def test_ask_steer_cancel_fork_and_resume_in_the_minimal_profile(terminal, server, workspace, logged, in_workspace):
    server.script(bash(f"printf '{EVIL}shown\\n'; until [ -e go ]; do sleep 0.05; done"))
    server.script(Reply(f"**first** {EVIL}&#13;", reasoning=f"private musing{EVIL}"))
    chat = terminal()
    chat.send("one", "│ \\x9bshown", idle=False)
    chat.send("/new", "has to wait", idle=False)
    chat.send("steered", "next step: steered", idle=False)
    (workspace / "go").touch()
    chat.see("\nfirst", idle=True)
    assert said(server) == ["one", "steered"]
    assert "Thought for" in chat.text
    assert "private musing" not in chat.text
    chat.type(CTRL_O)
    chat.see("private musing")

    server.script(Raw([chunk({"content": "half"}), HANG]), "third")
    chat.send("two", "half", idle=False)
    chat.send("unsent", "next step: unsent", idle=False)
    chat.type(ESC)
    chat.see("Interrupted\n\n❯ unsent", idle=True)
    chat.send(" again\n修复", "third")
    sent = [message["content"] for message in server.requests[-1].json["messages"][-3:]]
    assert sent == ["two", "half", "unsent again\n修复"]

    chat.send("/hlep", "did you mean /help?")
    chat.send("/cos", "❯ /cost\n")
    chat.send("/new workspace=/no/such", "/no/such is not a folder")
    chat.send("/fork 2", "after step 2.")
    server.script("branched", "resumed")
    chat.send("other", "branched")
    assert said(server)[:2] + said(server)[-1:] == ["one", "steered", "other"]
    assert "two" not in said(server)
    chat.type(CTRL_C * 2)
    assert chat.status() == 0
    assert f"dshconf resume={logged()[0]['id']}" in chat.text
    assert not any(code.encode() in chat.raw for code in ("\x1b]0", "\x1b[2J", "\x9b", "\x07", "\x1b[6n"))

    chat = terminal("resume=last", until="branched")
    assert "❯ steered" in chat.text
    chat.type(UP)
    chat.see("branched\n\n❯ other")
    chat.send("", "resumed")
    assert said(server)[-2:] == ["other", "other"]


def test_approvals_questions_plans_rewinds_and_jobs(terminal, server, workspace):
    chat = terminal(
        "tools=[bash,editor,todo,ask_user,jobs]",
        "+bundle=[rules,plan,checkpoints]",
        "plugins.rules.ask=[{command: touch}]",
    )
    server.script(bash("touch yes"), bash("touch no"), bash("touch neither"), "settled")
    chat.send("go", "│ touch yes", idle=False)
    chat.send("1", "│ touch no", idle=False)
    chat.send("", "│ touch neither", idle=False)
    chat.send("yes, but use another name", "settled")
    assert ([path.name for path in workspace.iterdir()], said(server)[-1]) == (["yes"], "yes, but use another name")

    server.script(call("ask_user", question="Which unit?", options=["metres", "feet"]))
    server.script(call("exit_plan_mode", plan="1. **Measure**"))
    server.script(call("todo", todos=[{"content": "Measure it", "status": "in_progress"}]))
    server.script(editor("create", "depth.txt", file_text="12 feet\n"), "measured")
    chat.send("/plan", "PLAN MODE")
    chat.send("plan it", "2  feet", idle=False)
    chat.send("2", "1 Measure", idle=False)
    chat.send(UP, "measured")
    assert server.results[3] == "The user answered: feet"
    assert all(text in chat.text for text in ("▸ Measure it", "+12 feet", "workspace-write · context"))
    assert (workspace / "depth.txt").exists()
    chat.send("/rewind", "Pick one", idle=False)
    chat.send("y", "Paths rewound: 1")
    assert not (workspace / "depth.txt").exists()

    server.script(call("job", action="start", command="until [ -e go ]; do sleep 0.05; done"), "started", "woken")
    chat.send("in the background", "· 1 job")
    (workspace / "go").touch()
    chat.see("woken")


def test_what_is_typed_at_a_background_childs_approval_is_used(terminal, server, workspace):
    steps = {False: [call("subagent", task="t", background=True), "idle"]}
    steps[True] = [bash("until [ -e go ]; do sleep 0.05; done"), bash("touch one"), bash("touch two"), Raw([HANG])]
    server.fallback = lambda request: steps[b"You are a subagent" in request.body].pop(0)
    chat = terminal("+tools=[subagent]", "plugins.rules.ask=[{command: touch}]")
    chat.send("go", "\nidle")
    (workspace / "go").touch()
    chat.see("│ touch one")
    chat.send("no, use git stash", "│ touch two", idle=False)
    assert said(server)[-1].endswith("no, use git stash") and b"You are a subagent" in server.requests[-1].body
    chat.send("/subagents stop 1", "1 (stopped)")
    assert [path.name for path in workspace.iterdir()] == ["go"]


def test_an_approval_that_was_left_waiting_is_asked_again(terminal, server, workspace, logged):
    server.script(bash("touch made"), "settled")
    chat = terminal("plugins.rules.ask=[{command: touch}]")
    chat.send("go", "│ touch made", idle=False)
    chat.type(CTRL_D)
    assert chat.status() == 0
    chat = terminal(f"resume={logged()[0]['id']}", until="│ touch made")
    chat.send("n", "settled")
    assert "the user denied this" in chat.text and not (workspace / "made").exists()
    assert [event["allowed"] for event in logged("approval/decided")] == [False]


def test_a_cancelled_call_keeps_its_output_and_a_long_error_is_whole(terminal, server):
    server.script(call("no_such_tool_" + "x" * 60), bash("echo so far | tr a-z A-Z; sleep 600"))
    chat = terminal()
    chat.send("go", "│ SO FAR", idle=False)
    chat.type(ESC)
    chat.see("sleep 600  interrupted\n  │ SO FAR\n\nInterrupted", idle=True)
    assert "str_replace_editor" in chat.text  # the last word of the error


def test_a_hook_s_warning_and_a_failed_checkpoint_are_shown_once(terminal, server, workspace):
    for name in "ab":
        (workspace / name).touch()
    hook = "+plugins.hooks.hooks.UserPromptSubmit=[{hooks: [{type: command, command: 'echo careful >&2; exit 1'}]}]"
    chat = terminal("+bundle=[hooks,checkpoints]", "plugins.checkpoints.limits.files=1", hook)
    server.script(bash("true"), "done")
    chat.send("go", "\ndone")
    assert (chat.text.count("no checkpoints"), chat.text.count("UserPromptSubmit")) == (1, 1)


def test_pastes_paths_and_file_completion(terminal, server, workspace):
    require("rg")
    (workspace / "src").mkdir()
    (workspace / "src" / "潮汐 tides.py").touch()
    big = "\n".join(f"line {number}" for number in range(5000))
    server.script("first", "second", "third")
    chat = terminal()
    chat.type(f"\x1b[200~{big.replace(chr(10), chr(13))}\x1b[201~")
    chat.see("❯ [paste 1: 5,000 lines]")
    chat.send("", "first")
    chat.send("\x1b[200~/usr/lib/x.so is missing\x1b[201~", "second")
    chat.type("read @tid")
    chat.see("src/潮汐 tides.py")
    chat.send("\t\r", "third")
    assert said(server) == [big, "/usr/lib/x.so is missing", 'read @"src/潮汐 tides.py"']


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("ending", ["terminate", "close"])
def test_a_signal_or_a_closed_terminal_ends_it_cleanly(terminal, server, logged, ending, busy):
    chat, sleep = terminal(), unique_sleep()
    server.script(bash(sleep if busy else f"{sleep} &"), "waiting")
    chat.send("go", "○ bash" if busy else "waiting", idle=not busy)
    wait_for(lambda: running(sleep))
    if ending == "close":
        chat.process.fileobj.close()
        assert chat.process.wait() == 130
    else:
        chat.process.kill(signal.SIGTERM)
        assert chat.status() == 130
        assert termios.tcgetattr(chat.process.fd)[3] & termios.ECHO
        assert "Traceback" not in chat.text
    assert (running(sleep), logged()[-1]["status"]) == ([], "interrupted" if busy else "completed")


def test_a_single_task_asks_on_the_terminal(terminal, server, workspace):
    server.script(Reply(calls=bash("touch made").calls, reasoning="private musing"), "done")
    run = terminal("task=go", "+bundle=[rules]", "plugins.rules.ask=[{command: touch}]", until="Allow?")
    run.type("y\r")
    assert (run.status(), (workspace / "made").exists()) == (0, True)
    assert run.text.startswith("┊ Thinking…\n● bash touch made\n")


def test_each_parallel_call_is_named_above_its_result(cli, server, minimal, workspace):
    for name in "ab":
        (workspace / name).write_text(f"in {name}")
    server.script(Reply(calls=[*editor("view", "a").calls, *editor("view", "b").calls]), "done")
    shown = cli(*minimal, "task=go").stderr
    assert re.findall(r"(?:view|in) [ab]\b", shown) == ["view a", "in a", "view b", "in b"]


def test_the_prompt_does_not_wait_for_the_markdown_libraries():
    probe = "import sys, dshconf.apps.chat.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {"prompt_toolkit", "markdown_it", "rich.markdown"} & set(loaded) == {"prompt_toolkit"}


def test_a_piped_run_loads_no_terminal_library(cli, server, minimal):
    server.script(bash("true"), "done")
    done = cli(*minimal, "task=go", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"httpx", "rich", "prompt_toolkit"} == {"httpx"}


def test_the_chat_does_not_draw_into_a_pipe(cli, minimal):
    ends = os.openpty()
    process = cli.start(*minimal, stdin=ends[1])
    printed, error = process.communicate(timeout=60)
    for end in ends:
        os.close(end)
    assert (process.returncode, printed, "give task=" in error) == (2, "", True)


def test_a_resumed_task_names_the_folder_of_a_remote_world(cli, server, minimal, tmp_path):
    require("ssh", SSHD, "bwrap")
    (far := tmp_path / "far").mkdir()
    server.script("first", "second")
    with Sshd(tmp_path / "sshd") as sshd:
        first = dshconf.run("go", *minimal, *sshd.words, f"world.folder={far}")
        assert f"Resuming {first.session} in {far}\n" in cli("resume=last", "task=more").stderr


def test_a_bare_task_opens_the_chat_with_it(terminal, server):
    server.script("first answer", "second answer")
    chat = terminal("fix the tests", until="first answer")
    chat.send("and more", "second answer")
    said = [message["content"] for message in server.requests[1].json["messages"] if message["role"] == "user"]
    assert said == ["fix the tests", "and more"]


def test_the_draft_opens_in_the_editor_and_an_approval_rings(terminal, server, monkeypatch, tmp_path):
    monkeypatch.setenv("VISUAL", "sed -i s/rough/fine/")
    monkeypatch.delenv("TERM_PROGRAM", raising=False)
    server.script(bash("touch a"), "done")
    chat = terminal("plugins.rules.ask=[{command: touch}]")
    chat.type("a rough draft\x07")
    chat.see("a fine draft")
    assert b"\a" not in chat.raw
    chat.send("", "Allow this?", idle=False)
    assert b"\a" in chat.raw
    chat.send("p", "done")
    assert said(server) == ["a fine draft"] and "Allowed in this project" in chat.text
