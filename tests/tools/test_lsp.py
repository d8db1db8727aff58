"""Real language servers: basedpyright counts columns in UTF-16, and pylsp in characters."""

import json
import os
import sys
from pathlib import Path

import pytest
from scripted import bash, call, editor
from sshd import SSHD, Sshd
from support import require, running, unique_sleep

import dshconf
from dshconf.world.local.watchdog import descendants

BIN = Path(sys.executable).parent
COMMANDS = {"pylsp": [f"{BIN}/pylsp"], "basedpyright": [f"{BIN}/basedpyright-langserver", "--stdio"]}
LINE = 'x = "🌊🌊🌊🌊🌊🌊é"; y = tide(x)'


def lsp(operation, path="main é.py", **arguments):
    return call("lsp", operation=operation, path=path, **arguments)


def using(name, command=None):
    others = [f"tools.lsp.servers.{other}=null" for other in ("basedpyright", "pyright", "pylsp") if other != name]
    return ["+tools=[lsp]", *others, f"tools.lsp.servers.{name}.command={json.dumps(command or COMMANDS[name])}"]


@pytest.fixture(autouse=True)
def project(workspace):
    (workspace / "sea.py").write_text('def tide(port):\n    """High water."""\n    return port\n')
    (workspace / "main é.py").write_bytes(f"\ufefffrom sea import tide\r\n\r\n{LINE}\r\n".encode())


@pytest.fixture
def world(request, tmp_path):
    if request.param == "local":
        yield []
    else:
        require("ssh", SSHD, "bwrap")
        with Sshd(tmp_path / "sshd") as sshd:
            yield sshd.words


@pytest.mark.parametrize(("name", "world"), [("basedpyright", "local"), ("pylsp", "ssh")], indirect=["world"])
def test_answers_follow_edits(play, name, world):
    require(COMMANDS[name][0])
    before, at = set(descendants(os.getpid())), {"line": 3, "symbol": "tide"}
    results = play(
        lsp("definition", **at),
        lsp("references", line=3, column=LINE.index("tide") + 1),
        lsp("hover", **at),
        lsp("diagnostics"),
        bash("sed -i '1i # one\\n# two' sea.py; printf 'import sea\\nsea.tide(1)\\n' >new.py"),  # neither is open
        lsp("references", **at),
        lsp("symbols", "sea.py"),
        bash("sed -i 1d sea.py; rm new.py"),  # now it is
        lsp("references", **at),
        editor("str_replace", "main é.py", old_str="tide(x)", new_str="tide(ebb)"),
        lsp("diagnostics"),
        bash("sed -i s/ebb/x/ main*"),
        lsp("diagnostics"),
        overrides=[*using(name), *world],
    )
    uses = ["main é.py:1:17: from sea import tide", f"main é.py:3:{LINE.index('tide') + 1}: {LINE}"]
    assert results[0] == "sea.py:1:5: def tide(port):"
    assert results[1].split("\n") == [*uses, results[0]]
    assert "High water." in results[2]
    assert results[3] == results[12] == "No problems found."
    assert results[5].split("\n") == [*uses, "new.py:2:5: sea.tide(1)", "sea.py:3:5: def tide(port):"]
    assert results[6].startswith("3: function tide")
    assert results[8].split("\n") == [*uses, "sea.py:2:5: def tide(port):"]
    assert results[10].startswith("3: error: ") and "ebb" in results[10]
    if not world:
        assert set(descendants(os.getpid())) <= before


def test_the_first_answer_covers_files_that_nothing_imports(play, workspace):
    require(COMMANDS["basedpyright"][0])
    for number in range(30):
        (workspace / f"user{number}.py").write_text("from sea import tide\n")
    overrides = [*using("basedpyright"), "tools.lsp.max_results=3"]
    [found] = play(lsp("references", "sea.py", line=1, symbol="tide"), overrides=overrides)
    assert found.split("\n")[3:] == ["[30 more left out]"]


def test_typescript_answers_for_the_whole_project_and_for_a_file_that_stays_clean(play, workspace):
    require("typescript-language-server")
    (workspace / "tsconfig.json").write_text('{"compilerOptions": {"lib": ["es5"], "types": []}}')
    (workspace / "a.ts").write_text("export function tide() { return 1 }\n")
    (workspace / "b.ts").write_text('import {tide} from "./a"\nexport const x: string = tide()\n')
    uses, wrong, clean, _, again = play(
        lsp("references", "a.ts", line=1, symbol="tide"),
        lsp("diagnostics", "b.ts"),
        lsp("diagnostics", "a.ts"),
        bash("echo // >>a.ts"),
        lsp("diagnostics", "a.ts"),
        overrides=["+tools=[lsp]"],
    )
    assert "b.ts:2:" in uses and wrong.startswith("2: error: ") and clean == again == "No problems found."


def test_clangd_answers_from_its_whole_index_and_about_a_text_that_it_has_seen(play, workspace):
    require("clangd")
    (workspace / "a.c").write_text("int tide(void) { return 1; }\n")
    (workspace / "b.c").write_text("int tide(void);\nint main(void) { return tide(); }\n")
    units = [{"directory": str(workspace), "file": name, "command": f"cc -c {name}"} for name in ("a.c", "b.c")]
    (workspace / "compile_commands.json").write_text(json.dumps(units))
    asked = lsp("references", "a.c", line=1, symbol="tide"), lsp("diagnostics", "b.c")
    uses, problems = play(*asked, overrides=["+tools=[lsp]"])
    assert "b.c:2:" in uses and problems == "No problems found."


def test_bad_questions(play, workspace):
    require(COMMANDS["pylsp"][0])
    (workspace / "notes.txt").touch()
    assert play(
        lsp("hover", line=9, symbol="x"),
        lsp("hover", line=1, symbol="tid"),
        lsp("symbols", "notes.txt"),
        lsp("symbols", "gone.py"),
        overrides=using("pylsp"),
    ) == [
        "Error: give a line from 1 to 3, and a symbol on it.",
        "Error: that is not on line 1, which reads: from sea import tide",
        "Error: no language server is set for notes.txt (tools.lsp.servers).",
        f"Error: [Errno 2] No such file or directory: '{workspace}/gone.py'",
    ]


def test_a_missing_server(play):
    assert play(lsp("symbols"), overrides=using("pylsp", ["no-such-server"])) == [
        "Error: no language server for main é.py is installed; it needs no-such-server on the PATH."
    ]


def test_a_server_that_dies_is_started_again(play, workspace):
    command = ["sh", "-c", "echo >>starts; echo Error: no licence >&2; echo '  at main.js:1' >&2"]
    results = play(lsp("symbols"), lsp("symbols"), overrides=using("pylsp", command))
    assert results == ["Error: the language server ended (Error: no licence). The next call starts it again."] * 2
    assert (workspace / "starts").read_text() == "\n\n"


def test_a_silent_server_is_ended(play):
    sleep = unique_sleep()
    results = play(lsp("symbols"), overrides=[*using("pylsp", sleep.split()), "tools.lsp.timeout=0.5"])
    assert results == ["Error: the language server did not answer in 0.5 s."]
    assert not running(sleep)


def test_nothing_starts_before_the_first_call(play, workspace):
    play(bash("true"), overrides=using("pylsp", ["touch", "started"]))
    assert not (workspace / "started").exists()


def test_bad_settings(minimal):
    with pytest.raises(dshconf.ConfigError, match=r"tools\.lsp\.servers.*command is empty"):
        dshconf.run("go", *minimal, "+tools=[lsp]", "tools.lsp.servers.pylsp.command=[]")
