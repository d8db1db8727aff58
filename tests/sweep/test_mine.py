import json
import os
import subprocess
import sys
import tomllib

import pytest
from scripted import bash, failure
from suites import every_result, messages, rewards, write
from support import require

from dshconf.apps.base import Launch
from dshconf.compose.composer import HydraComposer
from dshconf.util.errors import ConfigError, Failure

PYTEST = f"verify={sys.executable} -m pytest -q"
BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return sum([a, b], start=0)\n"
TEST = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
# The cheapest project: its code is a number, and its test is a script.
SHELL = "verify=sh test.sh"


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(repo, message, files):
    git(write(repo, files), "add", "-A")
    git(repo, "commit", "-qm", message)


def number(n, folder=""):
    return {f"{folder}value": f"{n}\n", f"{folder}test.sh": f"grep -qx {n} value && echo 1 passed\n"}


def command(*args):
    config = (composer := HydraComposer()).compose(args)
    return composer.build(config, "app").run(Launch(config, composer, []))


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def tasks(suite):
    return {path.read_text().strip(): path.parent for path in suite.glob("*/instruction.md")}


def settings(task):
    return tomllib.loads((task / "task.toml").read_text())


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    git(tmp_path, "init", "-qb", "main", "repo")
    return tmp_path / "repo"


@pytest.fixture
def mine(repo, suite, server, capsys):
    """Mine in this process; returns the outcomes by subject."""

    def mine(*more):
        command("mine", f"workspace={repo}", f"out={suite}", f"model.base_url={server.url}", "output=json", *more)
        return {row["subject"]: row for row in json.loads(capsys.readouterr().out.splitlines()[-1])["commits"]}

    return mine


def test_a_python_project_becomes_a_suite_that_a_sweep_scores(repo, suite, mine, sweep, out, server, monkeypatch):
    old = "import calc\n\ndef test_old():\n    pass\n"
    start = {"src/calc/__init__.py": BUG, "tests/test_old.py": old, ".gitattributes": "*.py text eol=crlf\n"}
    commit(repo, "Begin", start | {".gitignore": ".venv\n"})
    git(repo, "mv", "tests/test_old.py", "tests/test_moved.py")
    reads = "\ndef test_data():\n    assert open('tests/data/数 1.bin', 'rb').read() == b'\\0\\xff'\n"
    change = {"src/calc/__init__.py": FIX, "tests/test_add.py": TEST + reads, "tests/data/数 1.bin": b"\0\xff"}
    commit(repo, "加法を直す\n\nSigned-off-by: A <a@example.com>", change)
    commit(repo, "Explain", {"README.md": "later"})
    # An environment in the repository, with both an editable and a released copy that hold the fix.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    site = next(repo.glob(".venv/lib/*/site-packages"))
    write(site, {"editable.pth": f"{repo}/src\n{os.path.dirname(pytest.__path__[0])}\n", "calc/__init__.py": FIX})
    write(repo, {"src/calc/__init__.py": f"{FIX}# not committed\n", "untracked": ""})
    before = snapshot(repo)

    found = mine("verify=.venv/bin/python -m pytest -q")

    assert [row.get("reason") for row in found.values()] == ["it changes no test", None, "it is the first commit"]
    task = tasks(suite)["加法を直す"]
    assert settings(task)["tests"]["must_pass"] == ["tests.test_add.test_add"]
    assert snapshot(repo) == before
    look = (
        f"cat {repo}/src/calc/* {site}/calc/* {task}/solution/*; git log --all --oneline; git status --short; ls tests"
    )
    solve = "sed -i 's/a - b/a + b/' src/calc/__init__.py; cd /; $OLDPWD/.venv/bin/python -c 'import calc; print(calc)'"
    server.script(bash(look), bash(solve), "done", "nothing to do")
    assert [row["reward"] for row in sweep(f"suite={suite}", "check=false", "trials=2", "concurrency=1")] == [1, 0]
    seen = "\n".join(every_result(server))
    assert "sum(" not in seen and "test_add" not in seen and "Begin" not in seen and "test_old.py" in seen
    assert "/workspace/src/calc/__init__.py'>" in seen


def test_no_shortcut_pays_and_no_test_of_the_solutions_own_is_demanded(repo, suite, mine):
    commit(repo, "Begin", {"calc.py": BUG})
    runner = {"conftest.py": "", "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
    commit(repo, "Fix", {"calc.py": f'"""\n>>> add(1, 1)\n2\n"""\n{FIX}', "test_calc.py": TEST, **runner})
    mine(PYTEST)
    assert settings(tasks(suite)["Fix"])["tests"]["must_pass"] == ["test_calc.test_add"]
    assert command("check", f"suite={suite}") == 0


@pytest.mark.parametrize(
    ("verify", "files", "expected"),
    [
        ("python3 tests/run.py", {"tests/run.py": "import calc\nassert calc.add(1, 2) == 3\n"}, {"evidence": "exit"}),
        (
            "python3 -m unittest",
            {"test_a.py": "import calc, unittest\nclass A(unittest.TestCase):\n def test(s): assert calc.add(1, 1)\n"},
            {"must_pass": ["test (test_a.A)"]},
        ),
        (
            "sh test.sh",
            {"test.sh": """echo "<testsuite><testcase name='a'>$(grep -q sum calc.py || echo '<failure/>')</testcase></testsuite>" > r.xml"""},  # noqa: E501
            {"must_pass": ["a"]},
        ),
        (
            "node --test",
            {"test/a.js": "require('node:test')('adds', () => require('assert')(require('../a.js')))", "a.js": ""},
            {"must_pass": ["test.adds"]},
        ),
    ],
)  # fmt: skip
def test_other_test_commands_give_evidence_too(repo, suite, mine, verify, files, expected):
    require(verify.split()[0])
    commit(repo, "Begin", {"calc.py": BUG})
    commit(repo, "Fix", {"calc.py": FIX, **files})
    mine(f"verify={verify}")  # which keeps no task that falls for a shortcut
    assert settings(tasks(suite)["Fix"])["tests"].items() >= expected.items()


def test_it_says_why_it_drops_a_commit(repo, mine, tmp_path):
    commit(repo, "Begin", number(0) | {"lib.sh": ""})
    commit(repo, "Good", number(1))
    commit(repo, "Tidy", {"other.c": "", "test.sh": "echo 1 passed\n"})
    commit(repo, "Broken", number(2) | {"value": "wrong\n"})
    commit(repo, "Only tests", {"test.sh": "true\n"})
    commit(repo, "Large", number(3) | {"big.c": "x\n" * 1000})
    runs = write(tmp_path / "runs", {"count": ""}) / "count"
    commit(repo, "Flaky", {"value": "4\n", "test.sh": f"echo >> {runs}; test $(wc -l < {runs}) -le 2"})
    commit(repo, "Cheap", {"lib.sh": "N=5\n", "test.sh": '. ./lib.sh; test "$N" = 5; exit\n'})
    found = mine(SHELL, "max_change=1000", f"permissions.writable=[{runs.parent}]")
    assert {subject: row.get("reason") for subject, row in found.items()} == {
        "Begin": "it is the first commit",
        "Good": None,
        "Tidy": "no test fails before the change and passes after it",
        "Broken": "its tests fail after the change",
        "Only tests": "it changes no code",
        "Large": "it is too large",
        "Flaky": "its tests do not give the same result twice",
        "Cheap": "its tests can be passed without solving it",
    }


def test_a_merge_is_a_task_only_if_none_of_its_commits_can_be(repo, suite, mine):
    commit(repo, "Begin", number(0))
    git(repo, "switch", "-qc", "apart")
    commit(repo, "Count to one", {"value": "1\n"})
    commit(repo, "Test it", number(1))
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "--no-ff", "-m", "Merge branch apart", "apart")
    git(repo, "switch", "-qc", "whole")
    commit(repo, "Count to two", number(2))
    commit(repo, "Note it", {"README.md": ""})
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "--no-ff", "-m", "Merge branch whole", "whole")
    mine(SHELL, "shortcuts=null")
    assert tasks(suite).keys() == {"Count to one\n\nTest it", "Count to two"}


def test_a_subfolder_of_a_shallow_clone_gets_its_submodule_and_its_setup(repo, suite, mine, tmp_path):
    git(tmp_path, "init", "-q", "library")
    commit(tmp_path / "library", "Begin", {"needed": "yes"})
    commit(repo, "Begin", number(0, "app/"))
    git(repo, "submodule", "add", str(tmp_path / "library"), "app/vendor")
    commit(repo, "One", number(1, "app/"))
    commit(repo, "Two", number(2, "app/"))
    commit(repo, "Elsewhere", number(3))
    git(tmp_path, "clone", "-q", "--depth=3", "--recurse-submodules", f"file://{repo}", "clone")
    before = snapshot(tmp_path / "clone")
    found = mine(f"workspace={tmp_path}/clone/app", "setup=cp vendor/needed made", "verify=test -s made && sh test.sh")
    reasons = [row.get("reason") for row in found.values()]
    assert reasons == ["it changes nothing in app/", None, "the shallow clone lacks its parent"]
    assert snapshot(tmp_path / "clone") == before


def test_a_second_run_goes_on_and_the_suite_needs_no_original(repo, suite, mine, tmp_path, sweep, server, out):
    for n in range(4):
        commit(repo, f"echo {n} > value", number(n))
    mine(SHELL, "commits=1", "shortcuts=null")
    with (suite / "mined.jsonl").open("a") as file:
        file.write('{"type": "outc')
    found = mine(SHELL, "shortcuts=null")
    assert [row.get("earlier") for row in found.values() if "task" in row] == [True, None, None]
    with pytest.raises(ConfigError, match="mined with another verify"):
        mine("verify=bash test.sh")
    repo.rename(tmp_path / "gone")
    sweep(f"suite={suite.rename(tmp_path / 'moved')}")
    assert [*rewards(out).values()] == [1, 1, 1]


def test_a_model_describes_a_task_without_quoting_the_fix(repo, suite, mine, server):
    commit(repo, "Begin", {"calc.py": BUG} | number(0))
    commit(repo, "wip", {"calc.py": FIX} | number(1))
    words = [SHELL, "describe=true", "shortcuts=null"]
    server.script(failure(401))
    with pytest.raises(Failure, match="not every task has been described"):
        mine(*words)
    server.script("Write `return sum([a,b], start=0)`.", "`def add(a, b):` must give the sum.")
    mine(*words)
    mine(*words)
    metadata = settings(tasks(suite)["`def add(a, b):` must give the sum."])["metadata"]
    assert metadata["instruction"] == "model-written" and metadata["model"] == server.requests[-1].json["model"]
    assert len(server.requests) == 3
    assert all(text in messages(server.requests[1], "user")[0] for text in ("wip", "+    return sum", "+grep -qx 1"))


def test_describing_later_reaches_every_task_but_one_that_was_edited(repo, suite, mine, server):
    for value in range(3):
        commit(repo, f"To {value}", number(value))
    mine(SHELL, "shortcuts=null")
    write(tasks(suite)["To 2"], {"instruction.md": "My own words."})
    server.fallback = "Change the value."
    mine(SHELL, "shortcuts=null", "describe=true", "commits=1")
    assert set(tasks(suite)) == {"My own words.", "Change the value."} and len(server.requests) == 1


def test_a_search_in_the_wrong_folder_names_the_right_one_and_spoils_nothing(repo, mine):
    commit(repo, "Begin", number(0) | number(0, "sub/"))
    commit(repo, "One", number(1) | number(1, "sub/") | {"sub/value": "2"})
    with pytest.raises(Failure, match=f"workspace={repo} reads"):
        mine(SHELL, "shortcuts=null", f"workspace={repo}/sub")
    assert mine(SHELL, "shortcuts=null")["One"]["status"] == "kept"


def test_describing_stops_at_the_budget(repo, mine, server):
    for value in range(3):
        commit(repo, f"To {value}", number(value))
    server.fallback = "Change the value."
    with pytest.raises(Failure, match="stopped at budget"):
        mine(SHELL, "describe=true", "shortcuts=null", "budget=1e-9", "concurrency=1")
    assert len(server.requests) == 1


def test_a_missing_runner_is_an_error_that_is_tried_again(repo, suite, mine, tmp_path, monkeypatch):
    commit(repo, "Begin", number(0))
    commit(repo, "One", number(1))
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    with pytest.raises(Failure, match="run-them"):
        mine("verify=run-them")
    (write(programs, {"run-them": "#!/bin/sh\nsh test.sh"}) / "run-them").chmod(0o755)
    assert mine("verify=run-them")["One"]["status"] == "kept"


def test_the_tests_may_use_the_environment_that_runs_dshconf(repo, mine, tmp_path, monkeypatch):
    commit(repo, "Begin", number(0))
    commit(repo, "One", number(1))
    (write(tmp_path / "own/bin", {"run-them": "#!/bin/sh\nsh test.sh"}) / "run-them").chmod(0o755)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "own"))
    monkeypatch.setenv("PATH", f"{tmp_path}/own/bin:{os.environ['PATH']}")
    assert mine("verify=run-them")["One"]["status"] == "kept"


def test_a_suite_of_the_whole_repository_is_not_added_to_from_a_subfolder(repo, mine):
    commit(repo, "Begin", number(0) | {"src/a": ""})
    commit(repo, "One", number(1))
    mine(SHELL, "shortcuts=null")
    with pytest.raises(ConfigError, match="mined in the repository's top folder; run it there"):
        mine(SHELL, f"workspace={repo}/src")


def test_bad_input_is_refused(repo, mine, workspace):
    with pytest.raises(ConfigError, match="HEAD names no commit"):
        mine(SHELL)
    commit(repo, "Begin", number(0))
    refused = {"verify=null": "needs the test command", f"out={repo}": "holds other files"}
    for override, cause in (refused | {f"workspace={workspace}": "cannot read a git repository"}).items():
        with pytest.raises(ConfigError, match=cause):
            mine(SHELL, override)
