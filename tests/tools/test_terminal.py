"""`terminal`: real interactive programs, and the rules for what is typed."""

import asyncio
import json
import sys

import pytest
from approving import Person, converse, git, patched
from scripted import bash, call
from support import require, running, unique_sleep, wait_for

import dshconf
from dshconf.commands import Commands
from dshconf.tools.terminal.screen import Screen

PYTHON, PROMPT = sys._base_executable, r"^\$ \Z"


def opened(text=None, wait_for=None, **more):
    return call("terminal", action="open", text=text, wait_for=wait_for, **more)


def send(text=None, wait_for=None, **more):
    return call("terminal", action="send", text=text, wait_for=wait_for, **more)


@pytest.fixture
def with_terminal(minimal):
    return [*minimal, "+tools=[terminal]", "tools.terminal.wait=60", "tools.terminal.quiet=0.1"]


def test_a_debugger_and_a_repl_side_by_side(server, with_terminal, backend, workspace):
    (workspace / "sub").mkdir()
    (workspace / "sub/bug.py").write_text("total = 6 * 7\nprint(total)\n")
    steps = [
        bash("cd sub"),
        opened(f"{PYTHON} -m pdb bug.py", r"\(Pdb\)"),
        opened(f"{PYTHON} -q", ">>> ", name="repl"),
        send("next\np total", r"^42"),
        send("import time; print('go'); time.sleep(900)", "^go", name="repl"),
        send(keys=["Ctrl-C"], wait_for="KeyboardInterrupt", name="repl"),
        send("quit", PROMPT),
        send("exit 3", "never"),
        call("terminal", action="list"),
        send("ls"),
    ]
    converse(server, [*with_terminal, backend], *steps)
    results = server.results
    assert "(Pdb) p total\n42\n" in results[3] and "KeyboardInterrupt" in results[5]
    assert results[6].endswith("$\n[main: at the shell's prompt]") and "did not appear" in results[7]
    assert results[8].startswith("[main: ended with code 3]\n[repl: running;") and "Nothing was typed" in results[9]


def test_git_add_p_and_a_full_screen_editor(server, with_terminal, workspace):
    require("git", "vi")
    (workspace / "f").write_text("".join(f"{n}\n" for n in range(20)))
    git(workspace, "init", "-q"), git(workspace, "add", "f"), git(workspace, "commit", "-qm", "first")
    steps = [
        opened("vi f", "^19"),
        send("Atop", "0top", enter=False, keys=["Escape"]),
        send("GAend", "19end", enter=False, keys=["Escape"]),
        send(":wq", r"\$ \Z"),
        send("git add -p", r"\(1/2\)"),
        send("y", r"\(2/2\)"),
        send("n", PROMPT),
    ]
    converse(server, with_terminal, *steps)
    assert "0top\n1\n2\n" in server.results[1] and "\n19\n~\n" in server.results[1]
    assert server.results[4].startswith("$ git add -p\n")
    assert "+0top" in (staged := git(workspace, "diff", "--cached")) and "end" not in staged
    assert "+19end" in git(workspace, "diff")


@pytest.mark.parametrize(
    "steps",
    [
        [send("rm keep")],
        [send("r", enter=False), send("m keep")],
        [send("true\nrm keep\ntouch after")],
        [send("r\\"), send("m keep")],
        [send("program=rm", PROMPT), send("$program keep")],
        [send("m keep", enter=False, keys=["Home", "r", "Ctrl-J"])],
        [send("history -s 'rm keep'", PROMPT), send(keys=["Up", "Enter"])],
        [send("cat <<END\nrm is only text\nEND", PROMPT), send("for x in 1; do\nrm keep\ndone")],
        [send("sh"), send("rm keep")],
        [send("vi", "~"), send(":!rm keep")],
    ],
)
def test_a_denied_line_is_not_entered_however_it_is_typed(server, with_terminal, workspace, steps):
    (workspace / "keep").touch()
    result = converse(server, [*with_terminal, "plugins.rules.deny=[{tool: bash, command: rm}]"], opened(), *steps)
    assert "forbids it" in server.results[-1] and len(result.denied) == 1
    assert [path.name for path in workspace.iterdir()] == ["keep"]


def test_a_line_is_asked_about_once_in_its_folder_and_hooks_see_it(server, with_terminal, workspace, tmp_path):
    (workspace / "sub").mkdir()
    hook = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "! grep -q mkdir || exit 2"}]}]}
    patch = patched(tmp_path, rules={"ask": [{"command": "touch"}]}, hooks={"hooks": hook})
    person = Person("once")
    steps = opened("cd sub", PROMPT), send("touch a", PROMPT), send("touch b"), send("mkdir c")
    converse(server, [*with_terminal, "+bundle=[hooks]", *patch], *steps, person=person)
    assert [(one.action, one.folder) for one in person.asked] == [(f"touch {n}", f"{workspace}/sub") for n in "ab"]
    assert [path.name for path in (workspace / "sub").iterdir()] == ["a"]


def test_plan_mode_the_git_guard_and_a_rewind_hold(server, with_terminal, workspace):
    git(workspace, "init", "-q")
    late = "until [ -e .git/go ]; do sleep 0.02; done; touch late"
    server.script(opened("touch new .git/hooks/pre-push", PROMPT), send(late), "done")
    server.script(send("touch planned"), opened("touch planned", PROMPT, name="second"), "done")

    async def main():
        async with dshconf.agent_for(*with_terminal, "+bundle=[plan,checkpoints]") as agent:
            await agent.run("go")
            (workspace / ".git/go").touch()
            await asyncio.to_thread(wait_for, (workspace / "late").exists)
            assert (workspace / "new").exists() and not (workspace / ".git/hooks/pre-push").exists()
            await agent.ctx.mount({"person": Person("once")})
            await agent.ctx.need(Commands).run("/rewind")
            await agent.ctx.need(Commands).run("/plan")
            await agent.run("plan")

    asyncio.run(main())
    assert "other permissions" in server.results[-2] and "touch: cannot touch" in server.results[-1]
    assert [path.name for path in workspace.iterdir()] == [".git"]


def test_a_secret_is_masked_where_the_line_wraps(server, with_terminal, workspace, logged):
    (workspace / ".env").write_text("API_TOKEN=made-up-9f8e7d6c5b4a\n")
    converse(server, [*with_terminal, "tools.terminal.columns=20"], opened("cat .env; fold -w20 .env", PROMPT))
    assert server.results[0].count("API_TOKEN=[secret:API_TOKEN]") == 2 and "7d6c" not in json.dumps(logged())


def test_a_flood_and_bad_input_leave_it_usable_and_all_ends_with_the_session(server, with_terminal, cli):
    sleep = unique_sleep()
    steps = [
        opened("seq 100000", PROMPT),
        send(keys=["Hyper"]),
        send("true", "("),
        opened(),
        send("true", name="other"),
        send(f"setsid {sleep} & echo st''arted; {sleep}", "started"),
    ]
    session = converse(server, with_terminal, *steps).session
    assert "\n100000\n" in server.results[0] and len(server.results[0]) < 17000
    assert all(result.startswith("Error") for result in server.results[1:5]) and not running(sleep)
    server.script("done")
    dshconf.run("again", f"resume={session}")
    assert "its terminals are gone" in json.dumps(server.requests[-1].json)


def test_the_screen_survives_any_bytes():
    screen = Screen(10, 3, lambda _: None)
    for final in range(0x40, 0x7F):
        screen.feed(b"\x1b[?1;2;3;4%c\xff\x1b[99;0%c" % (final, final))
    screen.feed("\x1bc0123456789wraps\r\n日本\r\nx\r\ny".encode())
    assert screen.take().endswith("0123456789wraps\n日本\nx\ny")
