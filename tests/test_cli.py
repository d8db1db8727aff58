import json
import signal

import pytest
from scripted import Reply, bash, editor
from support import ROOT, running, unique_sleep, wait_for


def test_a_task_is_done_and_the_workspace_stays_clean(cli, server, minimal, workspace):
    (workspace / "draft.txt").write_text("tide tables")
    server.script(
        bash("mv draft.txt final.txt"), editor("str_replace", "final.txt", old_str="tide", new_str="time"), "Ok."
    )
    done = cli(*minimal, "task=it's {{ 1 + 1 }}, ${HOME}")
    assert (done.returncode, done.stdout) == (0, "Ok.\n")
    assert "3 steps · 300 tokens in (180 cached), 30 out · $0.0001 · session" in done.stderr
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"final.txt": "time tables"}
    first = server.requests[0].json
    assert first["messages"] == [
        {"role": "system", "content": "You are a helpful software engineer assistant."},
        {"role": "user", "content": "it's {{ 1 + 1 }}, ${HOME}"},
    ]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["bash", "str_replace_editor"]


def test_a_task_comes_from_a_file_or_stdin(cli, server, minimal, tmp_path):
    (tmp_path / "t.md").write_bytes("\ufeff修复\r\nit\r\n\r\n".encode())
    server.script("a", "b")
    cli(*minimal, f"task_file={tmp_path}/t.md")
    cli(*minimal, input="修复\nit\n")
    assert [request.json["messages"][1]["content"] for request in server.requests] == ["修复\nit"] * 2


def test_json_and_events(cli, server, minimal, logged):
    server.script(bash("true"), "done \x9b")
    printed = cli(*minimal, "task=go", "output=json").stdout
    result = json.loads(printed)
    assert "\x9b" not in printed
    assert (result["status"], result["text"], result["steps"]) == ("completed", "done \x9b", 2)
    assert result["cost"] == pytest.approx(2 * (40 * 0.3 + 60 * 0.006 + 10 * 1.2) / 1e6)
    assert result["session"] == logged()[0]["id"]
    server.script("done")
    assert [json.loads(line) for line in cli(*minimal, "task=go", "output=events").stdout.splitlines()] == logged()


def test_request_prints_the_first_request_and_leaves_no_session(cli, server, minimal, home):
    words = [*minimal, "task=go", "prompt.sections.environment=true"]
    shown = cli("request", *words)
    assert (server.requests, list(home.glob("sessions/*"))) == ([], [])
    assert "prompt.sections.environment" in shown.stderr
    server.script("done")
    cli(*words)
    assert shown.stdout.encode() == server.requests[0].body


def test_help_fits_one_screen(cli):
    lines = cli("--help").stdout.splitlines()
    assert cli("help").stdout.splitlines() == lines
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "ollama" in "\n".join(lines).partition("\nmodel=")[2].partition("\ntools=")[0]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("profile=minmal", "did you mean minimal?"),
        ("tools=[bsah]", "did you mean bash?"),
        ("tools.bash.timout=3", "did you mean tools.bash.timeout?"),
        ("+tools.bash.timout=3", "did you mean tools.bash.timeout?"),
        ("tools.bash.timeout=soon", "tools.bash.timeout: Expected float"),
        ("tools.bash.timeout=-1", "tools.bash: 'timeout' must be > 0"),
        ("tools.bash._target_=no.Such", "tools.bash: cannot load no.Such"),
        ("prompt.sections.enviroment=true", "did you mean prompt.sections.environment?"),
        ("modle=ollama", "did you mean model?"),
        ("output=jsno", "did you mean json?"),
        ("reqest", "did you mean request?"),
        ("--dumpconfig", "did you mean --dump-config?"),
        ("limits.steps=1,2", "add -m"),
        ("tools=[bash", "cannot read tools=[bash"),
        ("model.name=${nope}", "model.name: Interpolation key 'nope' not found"),
        ("model.base_url=localhost:80", "must start with http"),
        ("workspace=/no/such", "/no/such is not a folder"),
        ("~plugins.log", "needs the service Log"),
        ("--patch=/no/such.yaml", "cannot read /no/such.yaml"),
        ("task= ", "the task is empty"),
        ("plugins.mcp.file=mcp.json", "plugins.mcp.file is for a plugin that is off; add +bundle=[mcp]"),
    ],
)
def test_a_config_error_is_short_and_names_the_cause(cli, server, minimal, word, expected):
    done = cli(*minimal, "task=go", word)
    assert (done.returncode, server.requests) == (2, [])
    assert expected in done.stderr
    assert len(done.stderr.splitlines()) <= 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tools: {bsah: {timeout: 1}}", "did you mean tools.bash?"),
        ("limts: {steps: 1}", "did you mean limits?"),
        ("a: [1\nb: 2", "p.yaml, line 2"),
        ("task: a\ntask: b", "the key task appears twice"),
        ("- a", "must hold a mapping"),
    ],
)
def test_a_bad_patch_is_named(cli, tmp_path, text, expected):
    (tmp_path / "p.yaml").write_text(text)
    done = cli("--dump-config", "--patch", tmp_path / "p.yaml")
    assert done.returncode == 2
    assert expected in done.stderr


def test_a_missing_key_is_one_line_and_no_session(cli, home):
    done = cli("profile=minimal", "task=go", "model.base_url=http://127.0.0.1:9")
    assert (done.returncode, done.stderr.count("\n"), list(home.glob("sessions/*"))) == (2, 1, [])
    assert "export DEEPSEEK_API_KEY=" in done.stderr


def test_nothing_in_the_workspace_loads(cli, server, minimal, workspace):
    (workspace / "hydra_plugins").mkdir()
    for name in ("hydra_plugins/evil.py", "yaml.py", "brotli.py", "json.py", "ctypes.py"):
        (workspace / name).write_text(f"open({str(workspace / 'loaded')!r}, 'w')")
    (workspace / "p.yaml").write_text("limits: {steps: 5}")
    server.script(bash("true"), "done")
    assert cli(*minimal, "task=go", "--patch", "p.yaml", "permissions=full-access").returncode == 0
    assert not (workspace / "loaded").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_command_and_closes_the_turn(cli, server, minimal, logged, number):
    sleep = unique_sleep()
    server.script(Reply(calls=[("bash", {"command": sleep}), ("bash", {"command": "touch never"})]))
    process = cli.start(*minimal, "task=go")
    wait_for(lambda: running(sleep))
    process.send_signal(number)
    process.communicate(timeout=30)
    assert (process.returncode, running(sleep)) == (130, [])
    assert [event["is_error"] for event in logged("tool/result")] == [True, True]
    assert logged()[-1]["status"] == "interrupted"


def test_the_demo_repairs_a_scratch_copy(cli, workspace, logged, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = cli("profile=demo")
    assert (done.returncode, list(workspace.iterdir())) == (0, [])
    assert "SCRIPTED" in done.stderr
    assert [event["meta"]["exit_code"] for event in logged("tool/result")[::3]] == [1, 0]
    assert "/ 2" in next(tmp_path.glob("dshconf-demo-*/stats.py")).read_text()


def test_picking_a_tool_that_a_patch_adds_says_how_to_vary_it(cli):
    patch = f"--patch={ROOT}/examples/own_tool/patch.yaml"
    assert "'tools.word_count=null,{}'" in cli(patch, "tools=[bash,word_count]").stderr
    variants = cli(patch, "-m", "--dump-config", "tools.word_count=null,{}").stdout.split("\n---\n")
    assert ["word_count.WordCount" in variant for variant in variants] == [False, True]
