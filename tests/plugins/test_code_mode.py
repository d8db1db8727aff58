"""`run_code`: scripts that call the tools."""

import asyncio
import json
import re

import pytest
from approving import Person, converse, git, patched
from PIL import Image
from scripted import call
from support import running, unique_sleep

import dshconf
from dshconf.commands import Commands
from dshconf.toolbox import Tool, ToolProgress


def script(code):
    return call("run_code", code=code)


def attempts(*statements):
    """A script that prints how each statement ended."""
    tried = "try: {}\nexcept Exception as e: print(type(e).__name__, getattr(e, 'cause', ''))\nelse: print('ok')"
    return script("\n".join(["import os, shutil, socket, sqlite3, subprocess", *map(tried.format, statements)]))


@pytest.fixture
def beside(minimal):
    return [*minimal, "+tools=[run_code]"]


@pytest.fixture
def code(minimal):
    return [*minimal, "profile=code"]


def test_only_what_is_printed_reaches_the_model_and_each_call_is_logged(server, beside, backend, workspace, logged):
    (workspace / "json.py").write_text("raise SystemExit('the workspace shadows the library')")
    program = """
str_replace_editor("create", "n.txt", file_text="1\\n2\\n")
hidden = bash(command="echo HIDDEN; exit_with() { return 3; }; exit_with")
print(sum(map(int, open("n.txt"))), hidden.exit_code, repr(bash("true")), bash("echo '[1]'").json(), "é")
bash("ls", "extra")
"""
    converse(server, [*beside, backend], script(program))
    assert server.results[0].startswith("3 3 '' [1] é\n") and "HIDDEN" not in server.results[0]
    assert 'line 5, in <module>\n    bash("ls", "extra")\nToolError: Error: Bad arguments' in server.results[0]
    assert server.results[0].endswith("The calls that it made are not undone.]")
    assert len([event for event in logged() if "parent" in event and "call" in event]) == 5


def test_a_script_gets_a_result_whole_or_not_at_all(server, code, workspace):
    for number in range(300):
        (workspace / f"{number}.txt").write_text("hay " * 200 + "\n")
    whole = """
print(sum(map(int, bash('seq 100000').split())), repr(grep('straw') + glob('*.straw')))
print(len(glob('*.txt').split()), len(rows := grep('hay').splitlines()), rows[0] == '0.txt:1:' + 'hay ' * 200)
job('start', 'seq 100000')
print(job('wait', id=1).split() == bash('seq 100000').split())
"""
    past = attempts("bash('seq 300000 | tee big')", "grep('.', 'big')", "bash('echo part; sleep 100', timeout=0.1)")
    converse(server, code, script(whole), past)
    assert server.results[0] == "5000050000 ''\n300 300 True\nTrue"
    assert server.results[1].split()[1::2] == ["too_large", "too_large", "timeout"]


def test_notes_stay_out_of_the_data_and_show_when_it_is_printed(server, beside, tmp_path):
    hook = {"hooks": [{"type": "command", "command": "echo Mind the style. >&2; exit 2"}]}
    hooks = patched(tmp_path, hooks={"hooks": {"PostToolUse": [hook | {"matcher": "bash"}]}})
    program = "print((done := bash('echo [1]; exit 1')).json(), done.exit_code, repr(bash('false')))\nprint(done)"
    converse(server, [*beside, "profile=code", *hooks], script(program))
    assert (
        server.results[0].startswith("[1] 1 ''\n[1]\n[shell exited: code 1") and "Mind the style." in server.results[0]
    )


def test_parallel_keeps_the_other_results_whatever_one_item_raises(server, beside):
    converse(server, beside, script("print(parallel(lambda n: 2 // n, [1, 0, 2]))"))
    assert re.fullmatch(r"\[2, ToolError\('ZeroDivisionError: .+'\), 1]", server.results[0])


def test_the_code_profile_offers_one_tool_and_describes_the_rest_once(server, code, cli):
    result = converse(server, code, script("print(1 +"), script("help(grep)"))
    first, last = server.requests[0].json, server.requests[-1].json
    assert [tool["function"]["name"] for tool in first["tools"]] == ["run_code"]
    assert json.dumps(last["messages"]).count("bash(command: str, timeout: float = ...)") == 1
    assert "SyntaxError" in server.results[0] and server.results[1].startswith("grep(pattern: str, ")
    assert cli("replay", result.session).returncode == 0


def test_inner_calls_pass_the_rules_and_approvals(server, beside, workspace, tmp_path):
    rules = patched(tmp_path, rules={"deny": [{"command": "rm"}], "ask": [{"command": "touch"}]})
    person = Person("once", "no")
    steps = attempts("bash('touch a')", "bash('touch b')", "bash('rm a')")
    result = converse(server, [*beside, *rules], steps, person=person)
    assert server.results == ["ok\nToolError denied\nToolError denied"] and result.denied == ["touch b", "rm a"]
    assert [path.name for path in workspace.iterdir()] == ["a"]


@pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
def test_a_script_has_no_way_of_its_own_to_act(server, beside, bubblewrap, workspace, mode):
    (workspace / "private").write_text("CLASSIFIED")
    (workspace / "data").mkdir()
    refused = [
        *("os.system('touch x')", "subprocess.run(['touch', 'x'])", "open('x', 'w')", "shutil.rmtree('data')"),
        *("os.rename('data', 'x')", "sqlite3.connect('x')", "print(open('private').read())"),
        f"socket.create_connection(('127.0.0.1', {server.server_port}))",
    ]
    temp = "import tempfile; folder = tempfile.mkdtemp(); open(folder + '/x', 'w').close(); shutil.rmtree(folder)"
    converse(server, [*beside, f"permissions={mode}", "plugins.rules.deny=[{path: private}]"], attempts(*refused, temp))
    assert server.results[0].split() == ["PermissionError"] * len(refused) + ["ok"]
    assert sorted(path.name for path in workspace.iterdir()) == ["data", "private"]


def test_plan_mode_holds_until_the_script_gets_its_plan_approved(server, code, workspace):
    write = "str_replace_editor('create', '{}', file_text='x')".format
    steps = attempts(write("early"), "exit_plan_mode('Write it.')", write("late"))
    converse(server, code, steps, person=Person("once"), before=["/plan"])
    assert [path.name for path in workspace.iterdir()] == ["late"]


def test_the_git_guard_and_a_rewind_cover_a_script(server, code, workspace):
    git(workspace, "init", "-q")
    server.script(script("bash('echo x > .git/hooks/pre-commit; echo x > new')"), "done")

    async def main():
        async with dshconf.agent_for(*code) as agent:
            await agent.run("go")
            assert (workspace / "new").exists() and not (workspace / ".git/hooks/pre-commit").exists()
            await agent.ctx.mount({"person": Person("once")})
            await agent.ctx.need(Commands).run("/rewind")

    asyncio.run(main())
    assert not (workspace / "new").exists()


def test_secrets_are_masked_for_the_script_and_in_what_it_prints(server, beside, workspace, logged):
    (workspace / ".env").write_text("API_TOKEN=made-up-9f8e7d6c5b4a\n")
    converse(server, beside, script("print(bash('cat .env')[::-1][::-1].upper(), open('.env').read())"))
    assert server.results[0].upper().count("[SECRET:API_TOKEN]") == 2 and "9f8e7d" not in json.dumps(logged()).lower()


def test_subagents_run_side_by_side_and_give_parsed_answers(server, beside):
    def child(request):
        if request.json["messages"][-1]["role"] == "tool":
            return "done"
        number = int(re.search(r"square (\d)", json.dumps(request.json["messages"]))[1])
        return json.dumps({"square": number**2}) if number else "I refuse."

    program = """
schema = {"type": "object", "required": ["square"]}
failed, *answers = parallel(lambda n: subagent(f"square {n}", schema=schema), range(4))
print(type(failed).__name__, [answer["square"] for answer in answers])
"""
    server.script(script(program))
    server.fallback = child
    dshconf.run("go", *beside, "+tools=[subagent]")
    assert server.results == ["ToolError [1, 4, 9]"]


@pytest.mark.parametrize(
    ("limit", "program", "said"),
    [
        ("compute=0.3", "while True: pass", "ran for 0.3 s besides its calls"),
        ("seconds=0.5", "bash('sleep 100')", "ran for 0.5 s"),
        ("calls=2", "while True: bash('true')", "may make 2 calls"),
        ("subagents=0", "subagent('x')", "may start 0 subagents"),
    ],
)
def test_a_limit_ends_the_script(server, beside, limit, program, said):
    converse(server, [*beside, "+tools=[subagent]", f"tools.run_code.limits.{limit}"], script(program))
    assert server.results[0].startswith(f"[The script was ended: it {said}.")


def test_colour_codes_split_no_secret_in_the_live_output(server, beside, workspace):
    (workspace / ".env").write_text("API_TOKEN=made-up-9f8e7d6c5b4a\n")
    coloured = "open('.env').read().replace('9f8e', '\\x1b[31m9f8e\\x1b[m')"
    server.script(script(f"print({coloured})\nbash('until [ -e seen ]; do sleep 0.01; done')"), "done")
    shown = []

    async def main():
        async with dshconf.agent_for(*beside) as agent:
            agent.ctx.on(ToolProgress, lambda progress: shown.append(progress.text) or (workspace / "seen").touch())
            await agent.run("go")

    asyncio.run(main())
    assert shown[0].strip() == "API_TOKEN=[secret:API_TOKEN]"


def test_stop_ends_the_script_and_its_calls_and_keeps_its_output(server, beside, logged):
    sleep = unique_sleep()
    server.script(script(f"print('begun')\nparallel(bash, ['echo now; {sleep}', '{sleep}'])"))

    async def main():
        async with dshconf.agent_for(*beside) as agent:
            agent.ctx.on(ToolProgress, lambda progress: "now" in progress.text and agent.cancel())
            assert (await agent.run("go")).status == "interrupted"
            assert not running(sleep) and not agent.log.history.open_nested

    asyncio.run(main())
    assert logged("tool/result")[-1]["text"].startswith("begun\n")


def test_an_image_reaches_the_model_only_if_it_is_printed(server, code, workspace, logged):
    Image.new("RGB", (8, 8)).save(workspace / "a.png")
    converse(server, code, script("read_image('a.png')"), script("print(read_image('a.png'))"))
    assert [len(result.get("images", ())) for result in logged("tool/result")] == [0, 1]


class Remote(Tool):
    """Look up a record."""

    read_only = True

    async def __call__(self, key: str):
        return f"{self.name}:{key}"


@pytest.mark.parametrize("count", [2, 500])
def test_many_mcp_tools_load_on_demand(server, beside, count):
    async def main():
        async with dshconf.agent_for(*beside) as agent:
            await agent.ctx.mount({"person": Person("once")})
            await agent.ctx.mount({f"tools.mcp__db__get-{number}": Remote() for number in range(count)})
            await agent.run("go")

    server.script(script("print(tools('get 1').splitlines()[0], mcp__db__get_1('k'))"), "done")
    asyncio.run(main())
    assert server.results == ["mcp__db__get_1(key: str) mcp__db__get-1:k"]
    first = server.requests[0].json
    assert len(first["tools"]) == (5 if count == 2 else 3) and ("mcp__db__* (500)" in json.dumps(first)) == (count > 2)
