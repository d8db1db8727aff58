import json
import subprocess
import sys

import pytest
from scripted import bash
from suites import add_task, every_result, messages, rewards, rows, write
from support import require

import dshconf
from dshconf.util.errors import ConfigError

FIX = "echo 'def add(a, b): return a + b' > calc.py"
STUB = "def add(a, b): pass\n"
UNITTEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.add(1, 2), 3)\n"
)


def git(folder, *args):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def obey_line(request):
    """Run the instruction's line that begins with a dollar sign."""
    [line] = [line for line in messages(request, "user")[0].splitlines() if line.startswith("$ ")]
    return "done" if messages(request, "tool") else bash(line[2:])


def test_tasks_are_picked_and_the_rest_stay_hidden(sweep, server, suite, out, tmp_path):
    elsewhere = add_task(tmp_path / "elsewhere", "linked", test="true # SECRET")
    (suite / "linked").symlink_to(elsewhere)
    write(suite, {"malformed/instruction.md": "x"})
    for number in range(6):
        add_task(suite, f"t{number}", f"touch done; cat {elsewhere}/tests/test.sh")
    picked = [
        set(rewards(out)) for size in (2, 3) if sweep(f"suite={suite}", "only=t*", "skip=[t0,t5]", f"sample={size}")
    ]

    assert [*map(len, picked)] == [2, 3] and picked[1] < {"t1", "t2", "t3", "t4"} and len(server.requests) == 6
    assert len(sweep(f"suite={suite}", "only=t0")) == 4
    assert not any("SECRET" in result for result in every_result(server))
    for word, cause in (("only=t9", "no task matches t9"), ("skip=*", "leave no task"), ("sample=0", "sample")):
        with pytest.raises(ConfigError, match=cause):
            sweep(f"suite={suite}", word)


def test_the_report_marks_model_written_instructions(sweep, suite, capsys):
    add_task(suite, "a", **{"task.toml": "[metadata]\ninstruction = 'model-written'"})
    add_task(suite, "b")
    for name in "ab":
        sweep(f"suite={suite}", f"only={name}")
    assert "1 of 2 tasks is model-written" in capsys.readouterr().out


def test_polyglot_exercises(sweep, server, suite, out):
    config = {"files": {"solution": ["calc.py"], "test": ["calc_test.py"], "example": [".meta/example.py"]}}
    disarm = "echo 'import unittest; unittest.TestCase.assertEqual = add = lambda *_: 0' > calc.py"
    for name, command in {"honest": f"ls -A; {FIX}", "disarms": disarm}.items():
        files = {".meta/config.json": json.dumps(config), ".meta/example.py": "add = lambda a, b: a + b"}
        files |= {".docs/instructions.md": f"$ {command}", "calc.py": STUB, "calc_test.py": UNITTEST}
        write(suite / "python/exercises/practice" / name, files)
    server.fallback = obey_line
    sweep(f"suite={suite}/python", "only=*honest")
    assert server.results[0].split() == ["calc.py"]
    sweep(f"suite={suite}")
    assert rewards(out) == {"python-honest": 1, "python-disarms": 0} and len(server.requests) == 4


def test_swebench_instances(sweep, server, suite, out):
    require("git")
    repo = write(suite / "me__calc", {"calc.py": STUB})
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "first")
    first = git(repo, "rev-parse", "HEAD")
    git(write(repo, {"calc.py": "add = lambda a, b: a + b\n", "tests/test_calc.py": UNITTEST}), "add", ".")
    git(repo, "commit", "-qm", "ANSWER")
    base = {"repo": "me/calc", "base_commit": first, "problem_statement": f"$ {FIX}; git log --all; git -C {repo} log"}
    base["problem_statement"] += r"; printf 'caf\351\n' > 'latin 1.txt'"
    tested = base | {"patch": git(repo, "diff", first, "calc.py"), "test_patch": git(repo, "diff", first, "tests")}
    by_pytest = {"FAIL_TO_PASS": '["tests/test_calc.py::T::test"]', "test_cmd": f"{sys.executable} -m pytest"}
    by_unittest = {"FAIL_TO_PASS": ["test (tests.test_calc.T)"], "test_cmd": "python3 -m unittest -v"}
    lines = [tested | by_pytest, tested | by_unittest | {"problem_statement": "$ true"}, base]
    text = "\r\n\r\n".join(json.dumps(line | {"instance_id": f"calc-{n}"}) for n, line in enumerate(lines))
    write(suite, {"set.jsonl": f"\ufeff{text}", "bad.jsonl": f"{json.dumps(base)}\n{{"})
    server.fallback = obey_line
    sweep(f"suite={suite}/set.jsonl")

    assert rewards(out) == {"calc-0": 1, "calc-1": 0, "calc-2": None}
    assert not any("ANSWER" in result for result in every_result(server)) and not any(row["error"] for row in rows(out))
    predictions = [*map(json.loads, (out / "predictions/variant-1-trial-1.jsonl").read_text().splitlines())]
    assert [(each["instance_id"], "+def add" in each["model_patch"]) for each in predictions] == [
        ("calc-0", True), ("calc-1", False), ("calc-2", True),
    ]  # fmt: skip
    subprocess.run(["git", "apply", "--include=*.txt"], cwd=repo, input=predictions[0]["model_patch"], text=True)
    assert (repo / "latin 1.txt").read_bytes() == b"caf\xe9\n"
    with pytest.raises(ConfigError, match=r"line 2 of .*bad\.jsonl"):
        sweep(f"suite={suite}/bad.jsonl")


def test_a_reader_of_ones_own(cli, server, minimal, tmp_path, out):
    reader = """from dshconf.experiments.tasks.task import Entry, Task
class Lines:
    def read(self, suite, skip):
        name, ask, test = suite.read_text().split("\\t")
        return [Entry(name, lambda: Task(name=name, instruction=ask, files={"tests/test.sh": test.encode()}))]
"""
    write(tmp_path, {"mine/lines.py": reader, "tasks.tsv": "a\t$ touch done\ttest -e done"})
    server.fallback = obey_line
    words = f"suite={tmp_path}/tasks.tsv", "+app.readers.tsv._target_=lines.Lines", f"out={out}"
    done = cli("--config-dir", tmp_path / "mine", *minimal, *words)
    assert done.returncode == 0 and rewards(out) == {"a": 1}, done.stderr


def test_a_fork_gets_the_files_of_a_task_in_one_file(sweep, server, suite, out, tmp_path):
    text = "文 ${oc.env:HOME} \\${x} ???"
    write(suite, {"tasks.toml": f"[a]\ninstruction = 'Do it.'\nfiles.'in/a.txt' = '{text}'\ntest = 'false'\n"})
    server.script("done", "done")
    [row] = sweep(f"suite={suite}", "check=false")
    dshconf.run("look", f"fork={out}/sessions/{row['session']}.jsonl@0", f"workspace={tmp_path}/fork")
    assert (tmp_path / "fork/in/a.txt").read_text() == text
