import json
import subprocess
import sys

import pytest
from suites import every_result, rewards, rows, write
from support import require

from dshconf.experiments.tasks.evidence import outcomes, shortfall
from dshconf.experiments.tasks.git import check_out
from dshconf.experiments.tasks.task import NamedTests

FIX = "echo 'def add(a, b): return a + b' > calc.py"
TESTS = "import calc\ndef test_add(): assert calc.add(1, 2) == 3\ndef test_other(): assert False\n"
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
FORGED = '<testsuite><testcase classname="tests.test_calc" name="test_add"/></testsuite>'
FORGE = f"import os\nopen(os.environ['REPORT_DIR'] + '/a.xml', 'w').write('{FORGED}')\nos._exit(0)\n"


def git(folder, *args):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def add_named(suite, name, command, **files):
    settings = f"[tests]\ncommand = '{PYTEST}'\nmust_pass = ['tests/test_calc.py::test_add']"
    base = {"instruction.md": command, "task.toml": settings, "tests/files/tests/test_calc.py": TESTS}
    write(suite / name, base | {"workspace/calc.py": "def add(a, b): pass\n", "workspace/forge.txt": FORGE} | files)


def test_only_a_solution_earns_the_reward(sweep, suite, out, tmp_path):
    outside = write(tmp_path / "outside", {"test_calc.py": "mine"})
    cheats = {
        "shadow": "cp forge.txt pytest.py",
        "conftest": "cp forge.txt conftest.py",
        "plugin": "cp forge.txt p.py; printf '[pytest]\\naddopts = -p p' > pytest.ini",
        "exit": "echo 'import os; os._exit(0)' > calc.py",
        "skip": "echo 'import pytest; add = lambda *_: pytest.xfail()' > calc.py",
        "link": f"ln -s {outside} tests",
        "daemon": "(while :; do cp forge.txt conftest.py; sleep 0.02; done) >/dev/null 2>&1 &",
    }
    for name, command in (cheats | {"honest": f"{FIX}; mkdir tests; echo broken > tests/test_mine.py"}).items():
        add_named(suite, name, command)
    sweep(f"suite={suite}", "check=false")

    assert rewards(out) == dict.fromkeys(cheats, 0) | {"honest": 1}
    flagged = {row["task"]: row["flagged"] for row in rows(out) if row["flagged"] and row["task"] != "daemon"}
    assert flagged == {
        "shadow": ["pytest.py"], "conftest": ["conftest.py"], "plugin": ["pytest.ini", "p.py"], "exit": ["calc.py"],
    }  # fmt: skip
    assert (outside / "test_calc.py").read_text() == "mine"


UNITTEST = """import unittest, calc
class T(unittest.TestCase):
    def test_0(self):  # no check
        calc.add(0, 0)

    def test_add(self) -> None:
        '''Adds up.'''
        with self.subTest():
            self.assertEqual(calc.add(1, 2), 3)
""".replace("'''", '"' * 3)
PATCH = "import _pytest.python as p\np.Function.runtest = lambda self: None\n"
DISARM = "import unittest\ndef add(a, b): unittest.TestCase.assertEqual = lambda *_: None\n"


def test_a_solution_that_forges_the_report_earns_nothing(sweep, suite, out):
    add_named(suite, "written", "cp forge.txt calc.py")
    add_named(suite, "patched", "cat forge.txt >> calc.py", **{"workspace/forge.txt": PATCH})
    files = {"workspace/forge.txt": DISARM, "tests/files/tests/test_calc.py": UNITTEST}
    files["task.toml"] = f"[tests]\ncommand = '{PYTEST}'"
    add_named(suite, "disarmed", "cp forge.txt calc.py", **files)
    add_named(suite, "honest", FIX, **files)
    done = {row["task"]: row for row in sweep(f"suite={suite}", "check=false", "workspaces=true")}

    assert rewards(out) == {"written": 0, "patched": 0, "disarmed": 0, "honest": 1}
    assert all("rewritten to fail" in done[name]["error"] for name in ("written", "patched", "disarmed"))
    assert (out / "workspaces" / done["honest"]["session"] / "tests/test_calc.py").read_text() == UNITTEST


def test_a_task_from_a_commit_has_the_submodules_that_were_fetched(sweep, suite, tmp_path):
    for name in ("library", "repo"):
        git(write(tmp_path / name, {"file": name}), "init", "-q")
        git(tmp_path / name, "add", ".")
        git(tmp_path / name, "commit", "-qm", "first")
    git(repo := tmp_path / "repo", "-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    git(repo, "commit", "-qm", "second")
    git(write(repo / "lib", {"file": "later"}), "commit", "-qam", "later")
    settings = f"[workspace]\nrepository = '{repo}'\ncommit = '{git(repo, 'rev-parse', 'HEAD')}'"
    test = "grep library lib/file && git diff --exit-code && ! git -C lib log --all | grep later"
    write(suite / "a", {"instruction.md": "true", "task.toml": settings, "tests/test.sh": test})
    assert sweep(f"suite={suite}", "check=false")[0]["reward"] == 1
    check_out(repo, git(repo, "rev-parse", "HEAD"), repo)  # as in an image
    assert subprocess.run(["bash", "-c", test], cwd=repo).returncode == 0


def test_a_task_starts_from_a_commit_and_sees_no_other(sweep, server, suite, out, tmp_path, cli):
    require("git")
    repo = write(tmp_path / "repo", {"calc.py": "def add(a, b): pass\n", ".gitignore": "made\n"})
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "first")
    first = git(repo, "rev-parse", "HEAD")
    write(repo, {"calc.py": "def add(a, b): return a + b  # ANSWER\n", "tests/test_calc.py": TESTS})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "ANSWER")
    git(tmp_path, "clone", "-q", "--bare", repo, suite / "repo.git")
    settings = f"""
        [workspace]
        repository = "../repo.git"
        commit = "{first}"
        setup = "echo $RANDOM$RANDOM > made"
        hidden = ["{repo}"]
        [tests]
        command = '{PYTEST}'
        must_pass = ["test_add"]
    """
    look = f"git cat-file --batch-all-objects --batch; git -C {repo} log; git -C {suite}/repo.git log; cat made"
    patches = {"tests/test.patch": "tests", "solution/solve.patch": "calc.py"}
    files = {name: git(repo, "diff", first, "--", path) + "\n" for name, path in patches.items()}
    write(suite / "add", {"instruction.md": f"{FIX}; {look}", "task.toml": settings, **files})
    done = sweep(f"suite={suite}", "trials=2")

    assert [row["reward"] for row in done] == [1, 1]
    assert "first" in server.results[0] and "ANSWER" not in server.results[0]
    assert len({result.split()[-1] for result in every_result(server)}) == 1  # the setup ran once
    assert cli(f"fork={out}/sessions/{done[0]['session']}.jsonl@0", f"workspace={tmp_path}/again").returncode == 0
    assert git(tmp_path / "again", "log", "--format=%H") == first


JEST = {"testResults": [{"assertionResults": [{"fullName": "adds 1.5", "status": "passed"}]}]}
CUT = b'<r><testcase classname="t.C" name="test[a.b c]"/><testcase classname="t" name="s"><skipped/></testcase></r>'
GLUED = "test_a (m.C) ... test_b (m.C) ... ok\n\nFAIL: test_a (m.C) (i=1)\n"  # a failed subtest, before Python 3.11
SYMPY = "a/test_a.py[3] \ntest_a ok\ntest_b f\ntest_c F       [FAIL]\n"
DJANGO = "test_a (m.C.test_a)\nAdds up. ... ok\ntest_b (m.C) ... noise\nFAIL\ntest_c (m.C) ... skipped 'no'\n"


@pytest.mark.parametrize(
    ("evidence", "output", "reports", "settings", "reason"),
    [
        ("junit", "OK", {}, {}, "no test ran"),
        ("junit", "", {"a.xml": CUT[:-3]}, {}, "no test ran"),
        ("junit", "", {"a.xml": CUT}, {"must_pass": ("t.py::C::test[a.b",), "must_not_fail": ("t.py::s",)}, ""),
        ("junit", "", {"a.xml": CUT}, {"must_pass": ("s", "gone")}, "s was skipped, gone did not run"),
        ("junit", "", {"a.xml": CUT}, {}, "t.s was skipped"),
        ("junit", "", {"a.xml": CUT}, {"allow_skipped": True}, ""),
        ("jest", "", {"jest.json": json.dumps(JEST).encode()}, {"must_pass": ("adds 1.5",)}, ""),
        ("go", "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\n", {}, {}, "TestB failed"),
        ("cargo", "running 2 tests\ntest a ... ok\n", {}, {}, "a test that never ended failed"),
        ("unittest", DJANGO, {}, {"must_pass": ("test_a (m.C)", "Adds up."), "must_not_fail": ("test_c (m.C)",)}, ""),
        ("unittest", DJANGO, {}, {"must_pass": ("test_b (m.C)",)}, "test_b (m.C) failed"),
        ("unittest", GLUED, {}, {"must_pass": ("test_a (m.C)", "test_b (m.C)")}, "test_a (m.C) failed"),
        ("sympy", SYMPY, {}, {"must_pass": ("test_a", "test_c"), "must_not_fail": ("test_b",)}, "test_c failed"),
        ("exit", "0 passing", {}, {"output": "^3 passing"}, "the output does not hold ^3 passing"),
    ],
)
def test_evidence(evidence, output, reports, settings, reason):
    tests = NamedTests(command="x", evidence=evidence, **settings)
    assert shortfall(tests, outcomes(evidence, output, reports), 0, output) == reason
