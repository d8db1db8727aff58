"""Sessions of the standard profile, which have subagents, checkpoints and compaction."""

import gc
import json
import resource
import subprocess

import pytest
from scripted import Reply, bash, call
from support import require

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.session import store


@pytest.fixture
def run(server, workspace, monkeypatch):
    """Run a turn of a new session, in the current folder; gives its id."""

    def run(*steps, overrides=()):
        server.script(*steps, "done")
        return dshconf.run("go", f"model.base_url={server.url}", *overrides).session

    require("git")
    monkeypatch.chdir(workspace)
    yield run
    gc.unfreeze()


def stored_contents(home):
    argv = ["git", f"--git-dir={home}/checkpoints", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(argv, capture_output=True, check=True).stdout


def test_rewind_last_means_this_workspace(run, workspace, tmp_path):
    (other := tmp_path / "other").mkdir()
    run(bash("touch made"))
    run(bash("touch made"), overrides=[f"workspace={other}"])
    assert dispatch(["rewind", "last@0", "app.confirm=false"]) == 0
    assert ((workspace / "made").exists(), (other / "made").exists()) == (False, True)


def test_a_fork_rewinds_to_the_step_that_it_branched_at(run, server, workspace):
    parent = run(bash("echo 1 > file"), bash("echo 2 > file"))
    server.fallback = "ok"
    fork = dshconf.run("on", f"fork={parent}@1").session
    assert dispatch(["rewind", f"{fork}@1", "app.confirm=false", "app.exact=true"]) == 0
    assert (workspace / "file").read_text() == "1\n"


def test_deleting_a_session_takes_its_subagents_and_checkpoints_once_no_fork_needs_them(run, server, home, capsys):
    parent = run(call("subagent", task="write"), bash("echo confidential > file"), "written", bash("rm file"))
    server.fallback = "ok"
    fork = dshconf.run("on", f"fork={parent}").session
    assert dispatch(["sessions", "delete", parent]) == 0
    assert [entry.id for entry in store.entries()] == [fork]
    assert f"checkpoints of {parent} stay" in capsys.readouterr().err
    assert b"confidential" in stored_contents(home)
    assert dispatch(["sessions", "delete", fork]) == 0
    assert b"confidential" not in stored_contents(home)


def test_delete_spares_a_file_that_is_no_log(run, workspace):
    name = run()
    (workspace / "data.jsonl").write_text('{"time": 5, "text": "mine"}\n')
    with pytest.raises(dshconf.ConfigError, match="no session log"):
        dispatch(["sessions", "delete", name, "data.jsonl"])
    assert ((workspace / "data.jsonl").exists(), store.find(name).exists()) == (True, True)


@pytest.mark.parametrize("words", ["model.session={}", "model.session=last", "fork={}@1"])
def test_under_the_replay_model_each_subagent_plays_its_own_recording(run, workspace, words):
    nested = [call("subagent", task="inner"), bash("echo inner >> file"), "inner done", "outer done"]
    forked = [call("subagent", task="second", agent="fork"), bash("echo forked >> file"), "forked done"]
    name = run(bash("true"), call("subagent", task="outer"), *nested, *forked, bash("echo parent >> file"))
    (workspace / "file").unlink()
    dshconf.run("go", "model=replay", words.format(name))
    assert (workspace / "file").read_text().split() == ["inner", "forked", "parent"]


def test_a_replay_without_compaction_differs_where_history_was_first_shortened(run, server, capsys):
    def reply(request):
        usage = {"prompt_tokens": len(request.body) // 3, "completion_tokens": 10}
        return Reply(calls=[("bash", {"command": f"seq {2500 + len(server.requests)}"})], usage=usage)

    name = run(*[reply] * 6, overrides=["model.context_window=30000", "model.max_tokens=2000"])
    assert dispatch(["replay", name, "model.context_window=100000", "output=json"]) == 0
    assert json.loads(capsys.readouterr().out)["untested"] == ["plugins.compaction"]
    assert dispatch(["replay", name, "~plugins.compaction", "output=json"]) == 1
    assert json.loads(capsys.readouterr().out)["step"] > 1


def test_a_fork_that_does_not_fit_on_the_disk_leaves_nothing(run, cli):
    size = store.find(name := run(bash("true"))).stat().st_size - 200
    done = cli(f"fork={name}", "task=on", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert (done.returncode, "cannot write the session log" in done.stderr) == (1, True)
    assert [entry.id for entry in store.entries()] == [name]
