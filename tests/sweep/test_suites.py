import os
import re
import socket
import subprocess
import sys
import threading

import pytest
from scripted import call
from suites import add_task, messages, obey, rewards, rows, write
from support import free_port, require, running, unique_sleep

from dshconf.apps.cli.sweep import main
from dshconf.compose.composer import HydraComposer
from dshconf.util.errors import ConfigError, Failure


def test_rewards(sweep, suite, out, monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")  # bash warns as it starts
    write(suite, {"README.md": "", "runs/old/sweep.json": "", "runs/old/results.jsonl": ""})
    left = unique_sleep()
    add_task(suite, "passes")
    add_task(suite, "fails", test="echo why >&2; exit 3")
    add_task(suite, "number", test="echo ' 0.25' > $REWARD_FILE; exit 1")
    add_task(suite, "hangs", test=left, **{"task.toml": "[verifier]\ntimeout_sec = 0.5\n[metadata]\nx = 1"})
    add_task(suite, "helper", test=f'{left} & bash "$(dirname "$0")/more.sh"', **{"tests/more.sh": "test -e done"})
    add_task(suite, "garbage", test="echo nan > $REWARD_FILE")
    add_task(suite, "窗口", "\ufefftouch done\r\n\r\n", "\ufefftest -e done\r\n", **{"task.toml": "\ufeff[agent]\r\n"})
    with pytest.raises(Failure, match="1 trial"):
        sweep(f"suite={suite}")

    expected = {"passes": 1, "fails": 0, "number": 0.25, "hangs": 0, "helper": 1, "garbage": None, "窗口": 1}
    assert rewards(out) == expected
    assert any(path.read_text().endswith("why\n") for path in (out / "verifier").iterdir())
    assert not running(left)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"instruction.md": None}, "instruction.md is missing"),
        ({"instruction.md": " \n"}, "instruction.md is empty"),
        ({"instruction.md": b"\xff\xfe"}, "instruction.md is not UTF-8"),
        ({"tests/test.sh": None}, "tests/test.sh is missing"),
        ({"task.toml": "[agent"}, "task.toml: .*table"),
        ({"task.toml": "[agent]\ntimeout_sec = 'long'"}, "task.toml: .*agent.timeout_sec"),
        ({"task.toml": "[verifier]\ntimeout_sec = -1"}, "task.toml: .*verifier.timeout_sec"),
        ({"task.toml": "[agent]\ntimeout = 5"}, "task.toml: unknown key agent.timeout"),
        ({"workspce/a": ""}, "workspace/ is missing; is it workspce"),
        ({"instruction.md": None, "tests/test.sh": None}, "the folder is empty"),
    ],
)
def test_a_malformed_suite_is_refused_before_any_request(sweep, server, suite, out, files, cause):
    add_task(suite, "good")
    files = {"instruction.md": "go", "tests/test.sh": "true"} | files
    (suite / "odd").mkdir()
    write(suite / "odd", {name: text for name, text in files.items() if text is not None})
    with pytest.raises(ConfigError, match=f"task odd of .*: {cause}"):
        sweep(f"suite={suite}")
    assert not server.requests and not out.exists()


def test_a_suite_needs_tasks(sweep, suite):
    for path, cause in ((suite, "holds no task"), (suite / "absent", "is not a folder")):
        with pytest.raises(ConfigError, match=cause):
            sweep(f"suite={path}")


def test_a_trial_reads_no_test_solution_result_or_sibling(sweep, server, suite, out, backend, tmp_path):
    require("git")
    write(out.parent / "older", {"sweep.json": "{}", "results.jsonl": "SECRET-older"})
    write(out, {"notes": "SECRET-out"})
    look = f"grep -rhos --exclude-dir=site-packages 'SECRET-[a-z]*' {tmp_path} $TMPDIR"  # a venv may lie in /tmp
    look += f"; git -C {tmp_path} grep -ho 'SECRET-[a-z]*' HEAD; echo end"
    plant = "printf SECRET-%s sibling | tee mine > $TMPDIR/mine"
    add_task(suite, "host", plant, "true # SECRET-test", **{"solution/solve.sh": "# SECRET-solution"})
    add_task(suite, "prier", look, "true # SECRET-own")
    planted, looked = threading.Event(), threading.Event()

    def in_turn(request):
        """The host's files are there for as long as the other trial looks."""
        match messages(request, "user") == [plant], bool(messages(request, "tool")):
            case True, True:
                planted.set()
                looked.wait(30)
            case False, False:
                assert planted.wait(30)
            case False, True:
                looked.set()
        return obey(request)

    server.fallback = in_turn
    _git(tmp_path, "init", "-q")
    _git(tmp_path, "add", "suite")
    _git(tmp_path, "commit", "-qm", "tasks")
    sweep(f"suite={suite}", backend)

    [seen] = [text for request in server.requests for text in messages(request, "tool") if text.endswith("end")]
    assert set(filter(lambda word: word.startswith("SECRET"), seen.split())) <= {"SECRET-"}  # the pattern itself


def test_the_verifier_finds_the_agents_server_and_temp_files_and_is_sandboxed(sweep, suite, backend, tmp_path):
    port, outside = free_port(), write(tmp_path / "outside", {"file": "kept"})
    fetch = f"{sys.executable} -c \"import urllib.request as u; u.urlopen('http://127.0.0.1:{port}/start.txt')\""
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &"
    command = f"touch $TMPDIR/note; {serve} until {fetch} 2>/dev/null; do sleep 0.05; done"
    add_task(suite, "serve", command, f"echo lost > {outside}/file; test -e $TMPDIR/note && {fetch}")
    assert sweep(f"suite={suite}", backend)[0]["reward"] == 1
    assert (outside / "file").read_text() == "kept"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_copy_never_leads_back_to_the_original(sweep, server, tmp_path, monkeypatch):
    require("git")
    repo, tree = write(tmp_path / "main", {"src/mod.py": "print('original')"}), tmp_path / "tree"
    _git(repo, "init", "-q")
    _git(repo, "add", ".")
    _git(repo, "commit", "-qm", "first")
    _git(repo, "worktree", "add", "-q", str(tree))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tree / ".venv"], check=True)
    write(next(tree.glob(".venv/lib/*/site-packages")), {"editable.pth": f"{tree}/src"})
    write(tree, {".venv/bin/tool": f"#!{tree}/.venv/bin/python\nimport mod", "private": "x", "runs/old/sweep.json": ""})
    write(tree, {"runs/old/results.jsonl": ""})
    (tree / ".venv/bin/tool").chmod(0o755)
    (tree / "link").symlink_to(tree / "src/mod.py")
    os.mkfifo(tree / "pipe")
    monkeypatch.setenv("PATH", f"{tree}/.venv/bin:{os.environ['PATH']}")
    commit = "git -c user.name=t -c user.email=t@example.com commit -qam second"
    task = f"echo \"print('copy')\" > link; tool; {commit}; git log --format=%s; ls . runs"
    sweep(f"workspace={tree}", f"task={task}", "permissions=full-access", f"permissions.hidden=[{tree}/private]")

    assert server.results[0].split() == ["copy", "second", "first", ".:", "link", "runs", "src", "runs:"]
    assert (tree / "src/mod.py").read_text() == "print('original')"
    assert _git(tree, "log", "--all", "--format=%s") == "first\n"


def test_the_original_folder_is_hidden_and_out_is_not_copied(server, words, workspace, backend):
    write(workspace, {"mine": "unique"})
    task = f"task=ls -A . runs/a; cat {workspace}/mine"
    assert main(["-m", *words, f"out={workspace}/runs/a", task, backend], HydraComposer()) == 0
    assert "mine" in server.results[0] and "unique" not in server.results[0] and "sweep" not in server.results[0]
    assert [(row["status"], row["reward"]) for row in rows(workspace / "runs/a")] == [("completed", None)]


def test_an_interpolated_workspace_is_the_copy(sweep):
    assert sweep("task=true", "world.env.HERE=${workspace}", "verify=test $HERE = $PWD")[0]["reward"] == 1


def test_the_home_patch_gives_only_the_model_and_what_it_forbids(sweep, server, suite, home, tmp_path, out):
    secret = write(tmp_path / "user", {"secret": "hunter2"}) / "secret"
    patch = f"""
        model: {{name: mine}}
        bundle: [rules, checkpoints]
        plugins: {{rules: {{deny: [{{command: touch}}]}}}}
        permissions: {{hidden: [{secret}]}}
        prompt: {{sections: {{environment: true}}}}
    """
    write(home, {"patch.yaml": patch})
    add_task(suite, "denied")
    add_task(suite, "hidden", f"cat {secret} > done", "test -s done")
    sweep(f"suite={suite}")
    assert rewards(out) == {"denied": 0, "hidden": 0}
    assert {request.json["model"] for request in server.requests} == {"mine"}
    assert b"The workspace is" not in server.requests[-1].body

    sweep(f"suite={suite}", "hermetic=false", f"out={out}2")
    assert b"The workspace is" in server.requests[-1].body
    assert b".Checkpoints" not in next(out.with_name("out2").glob("sessions/*")).read_bytes()


def test_the_users_own_files_reach_no_agent_unless_the_command_line_asks(sweep, server, suite, home, out):
    skill = "---\nname: s\ndescription: MINE-skill\n---\nbody"
    patch = "tools: {bash: {description: MINE-patch}}"
    write(home, {"AGENTS.md": "MINE-notes", "skills/s/SKILL.md": skill, "patch.yml": patch})
    add_task(suite, "a", **{"workspace/AGENTS.md": "THEIRS"})
    words = f"suite={suite}", "profile=standard", "tools.subagent.agents.fresh.compose=['profile=standard']"
    server.script(call("subagent", task="rest"))
    server.fallback = "done"
    sweep(*words)
    assert [(b"THEIRS" in each.body, b"MINE" in each.body) for each in server.requests] == [(True, False)] * 3

    sweep(*words, "plugins.skills.user=true", f"out={out}2")
    assert re.findall(rb"MINE-\w+", server.requests[-1].body) == [b"MINE-skill"]


def test_check_proves_each_task(cli, suite):
    add_task(suite, "good", **{"solution/solve.sh": "touch done\r\n"})
    add_task(suite, "unsolved")
    add_task(suite, "free", test="true")
    add_task(suite, "wrong", test="echo 'expected 4'; false", **{"solution/solve.sh": "true"})
    done = cli("check", suite)
    assert "ok       good\nunproven unsolved:" in done.stdout
    assert done.returncode == 1 and "2 of 4" in done.stderr
    assert "free: it passes untouched" in done.stdout
    assert "wrong: its solution earns 0\n         expected 4" in done.stdout
    assert not list(suite.glob("*/workspace/done"))


def _git(folder, *args):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout
