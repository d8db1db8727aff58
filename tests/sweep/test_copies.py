import asyncio
import os
import random
import shutil
import subprocess

import pytest
from suites import add_task, every_result, rows, write
from support import require

from dshconf.compose.composer import HydraComposer
from dshconf.experiments.results import diff_path
from dshconf.experiments.sweep.isolation import left_out
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.tasks import git, pool
from dshconf.experiments.tasks.diff import take_diff
from dshconf.experiments.tasks.pool import Copy, Start
from dshconf.experiments.tasks.staging import stage
from dshconf.experiments.tasks.suite import SuiteOptions
from dshconf.util.errors import ConfigError

NAMES = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", '窗 "\n', "b/:(top)*"]
FILES = {"a/a/a": "1\r\n", "a/b": b"\0\xff", "b": "no end", ".gitattributes": "* text=auto eol=lf", ".gitignore": "x"}


def state(root, folders=True):
    found = {}
    for parent, names, files in os.walk(root):
        for path in (os.path.join(parent, name) for name in names + files):
            if os.path.islink(path):
                found[os.path.relpath(path, root)] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = file.read(), os.stat(path).st_mode
            elif folders:
                found[os.path.relpath(path, root)] = os.stat(path).st_mode
    return found


def meddle(root, outside, choice):
    path, other = (root / choice.choice(NAMES) for _ in "ab")
    if any(os.path.realpath(each.parent) != str(each.parent) for each in (path, other)):
        return

    def overwrite_quietly():
        before = path.stat()
        path.write_bytes(choice.randbytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    steps = [path.unlink, path.mkdir, lambda: shutil.rmtree(path), lambda: path.rename(other)]
    steps += [lambda: path.symlink_to(outside), lambda: path.write_text("new\r\n"), overwrite_quietly]
    steps += [lambda: path.chmod(0o755)]
    try:
        choice.choice(steps[:5] if path.is_symlink() else steps)()
    except OSError:
        return


def test_a_reused_copy_equals_a_new_one_and_its_diff_applies(tmp_path):
    require("git")
    start, outside = write(tmp_path / "start", FILES), write(tmp_path / "outside", {"a": "mine", "b/a": "mine"})
    (start / NAMES[-2]).symlink_to("a")
    copy, choice, untouched = Copy.make(Start.at(start), tmp_path / "0"), random.Random(0), state(outside)
    for number in range(1, 60):
        for _ in range(12):
            meddle(copy.root, outside, choice)
        again = shutil.copytree(start, tmp_path / f"again{number}", symlinks=True)
        git.apply(take_diff(copy, copy.changes()).patch, again)
        assert state(again, folders=False) == state(copy.root, folders=False)
        copy.reuse(tmp_path / str(number))
        assert state(copy.root) == state(start) and not copy.changes()
    assert state(outside) == untouched


def test_a_trial_keeps_its_diff_from_before_the_verifier(sweep, suite, out, tmp_path):
    require("git")
    command = r"ls > seen; printf '\0\377' > done; rm start.txt; mkdir out empty; touch out/x; truncate -s 11M huge"
    add_task(suite, "a", command, "touch later; test -s done", **{"workspace/.gitignore": "out/"})
    first, second = sweep(f"suite={suite}", "trials=2", "concurrency=1")
    patch = diff_path(out, first["session"]).read_bytes()
    assert patch == diff_path(out, second["session"]).read_bytes() and b"later" not in patch
    assert sorted(first["omitted"]) == ["empty/", "huge", "out/"]

    again = shutil.copytree(suite / "a/workspace", tmp_path / "again")
    subprocess.run(["git", "apply"], input=patch, cwd=again, check=True)
    assert (again / "done").read_bytes() == b"\0\xff" and not (again / "start.txt").exists()

    composer = HydraComposer()
    app = composer.build(config := composer.compose(["app=check"]), "app")
    (store := tmp_path / "store").mkdir()
    [task] = app.read_suite(suite, store, left_out(config)).tasks
    runner = TaskRunner(app.isolation, app.isolation.compose(composer, [], True), composer, store)
    assert [asyncio.run(runner.verify_diff(task, diff)).reward for diff in (patch, b"")] == [1, 0]


def test_idle_copies_are_dropped_and_made_again(sweep, server, suite, out, home, monkeypatch):
    monkeypatch.setattr(pool, "KEPT_BYTES", 0)
    for name in "abc":
        add_task(suite, name, f"touch done; find {home}/tmp -name start.txt | wc -l")
    sweep(f"suite={suite}", "trials=2", "concurrency=1", "permissions=full-access")
    assert [row["reward"] for row in rows(out)] == [1] * 6
    assert max(int(result.split()[0]) for result in every_result(server)) == 4  # two of this task, and two of the last


def test_a_task_that_is_edited_before_its_first_use_is_refused(suite, tmp_path):
    add_task(suite, "a")
    [task] = SuiteOptions().read_suite(suite, tmp_path, lambda path: False).tasks
    write(suite, {"a/tests/test.sh": "true"})
    with pytest.raises(ConfigError, match="task a has changed during the sweep"):
        stage(task)


def test_no_secret_is_stored_with_a_diff_or_a_verdict(sweep, suite, out):
    files = {"workspace/.env": "DB_PASSWORD=made-up-password-123\n"}
    add_task(suite, "a", "echo A=1 >> .env; touch done", "cat .env; test -e done", **files)
    [row] = sweep(f"suite={suite}")
    assert row["omitted"] == [".env, which holds a secret"] and b"done" in diff_path(out, row["session"]).read_bytes()
    assert not [path for path in out.rglob("*") if path.is_file() and b"made-up-password" in path.read_bytes()]
