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
from dshconf.experiments.tasks.checkout import check_out_shared
from dshconf.experiments.tasks.diff import take_diff
from dshconf.experiments.tasks.staging import stage
from dshconf.experiments.tasks.suite import SuiteOptions
from dshconf.experiments.tasks.working_copy import Copy, Start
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


def test_a_copy_that_moves_to_another_commit_keeps_nothing_of_the_last(tmp_path):
    require("git")
    repo, outside = write(tmp_path / "repo", FILES | {"same": "kept"}), write(tmp_path / "outside", {"a": "mine"})
    choice, copy, untouched = random.Random(1), None, state(outside)
    git.init(repo)
    for number in range(12):
        git.git(repo, "add", "--all")
        git.git(repo, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", str(number))
        for _ in range(10):
            meddle(repo, outside, choice)
    for number in range(12):  # the later commits first
        start, plain = (tmp_path / f"{name}{number}" for name in ("start", "plain"))
        start.mkdir(), plain.mkdir()
        commit = git.git(repo, "rev-parse", f"HEAD~{number}").decode().strip()
        check_out_shared(repo, commit, start, tmp_path / "shared")
        git.check_out(repo, commit, plain)
        if copy:
            kept = copy.stamps["same"]
            copy.reuse(tmp_path / f"copy{number}", Start.at(start))
            assert copy.stamps["same"] == kept
        copy = copy or Copy.make(Start.at(start), tmp_path / "copy")
        assert state(copy.root) == state(start) and not copy.changes()
        files = [{k: v for k, v in state(root).items() if not k.startswith(".git/")} for root in (copy.root, plain)]
        assert files[0] == files[1]
        assert len({(copy.root / path).lstat().st_mtime for path in files[0] if path != ".git"}) == 1
        for words in ("cat-file --batch-all-objects --batch-check", "log --all", "status --short", "fsck"):
            assert git.git(copy.root, *words.split()) == git.git(plain, *words.split())
        for _ in range(10):
            meddle(copy.root, outside, choice)
    assert state(outside) == untouched


@pytest.mark.parametrize("setup", ["true", "echo built >> version; mkdir made; touch made/it"])
def test_tasks_from_one_repository_share_a_copy(sweep, server, suite, out, tmp_path, monkeypatch, setup):
    require("git")
    git.init(repo := write(tmp_path / "repo", {"same": "kept\n"}))
    for name in "cba":
        write(repo, {"version": f"{name}\n"})
        git.git(repo, "add", "--all")
        git.git(repo, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", name)
        commit = git.git(repo, "rev-parse", "HEAD").decode().strip()
        settings = f'[workspace]\nrepository = "{repo}"\ncommit = "{commit}"\nsetup = "{setup}"'
        add_task(suite, name, "cat same version; ls; echo spoilt >> same; touch done", **{"task.toml": settings})
        shutil.rmtree(suite / name / "workspace")
    monkeypatch.setattr(pool, "SMALL_FILES", 0)
    made, make = [], Copy.make
    monkeypatch.setattr(Copy, "make", lambda *args: made.append(args) or make(*args))
    assert [row["reward"] for row in sweep(f"suite={suite}", "trials=2", "concurrency=1")] == [1] * 6
    built = [] if setup == "true" else ["built", "made"]
    assert [text.split() for text in every_result(server)] == [["kept", n, *built, "same", "version"] for n in "abcabc"]
    assert len(made) == 1


@pytest.mark.parametrize(("small", "copies"), [(pool.SMALL_FILES, 4), (0, 2)])
def test_an_agent_gets_no_copy_that_held_the_solution(sweep, suite, monkeypatch, small, copies):
    monkeypatch.setattr(pool, "SMALL_FILES", small)
    add_task(suite, "a", "touch done", **{"solution/solve.sh": "touch done"})
    made, make = [], Copy.make
    monkeypatch.setattr(Copy, "make", lambda *args: made.append(copy := make(*args)) or copy)
    assert [row["reward"] for row in sweep(f"suite={suite}", "trials=2", "concurrency=1")] == [1, 1]
    assert len(made) == copies  # two runs of the check and two trials; a large copy serves both of a kind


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
    monkeypatch.setattr(pool, "SMALL_FILES", 0)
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
