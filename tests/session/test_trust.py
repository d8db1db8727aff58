import json
import os
import shutil
import time

import pytest
from scripted import bash

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.compose.composer import HydraComposer
from dshconf.session import store

SECRET = "made-up-7f3k9q2m"


def rewrite(path, change):
    events = [json.loads(line) for line in path.read_text().splitlines()]
    change(events)
    path.write_text("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))


@pytest.fixture
def theirs(server, minimal, tmp_path, home, monkeypatch):
    """A log from another state folder, whose config runs a hook and reads a variable."""
    monkeypatch.setenv("DSHCONF_HOME", str(tmp_path / "other"))
    monkeypatch.setenv("MY_TOKEN", SECRET)
    hook = f"+plugins.hooks.hooks.Stop=[{{hooks: [{{command: 'touch {tmp_path}/ran', sandbox: false}}]}}]"
    server.script("Their answer.", *["done"] * 4)
    dshconf.run("Their task.", *minimal, "+bundle=[hooks]", hook, "+model.params.user=${oc.env:MY_TOKEN}")
    (tmp_path / "ran").unlink()
    path = shutil.copy(store.find("last"), tmp_path)
    monkeypatch.setenv("DSHCONF_HOME", str(home))
    return store.find(path)


@pytest.mark.parametrize("word", ["resume={}", "fork={}", "fork={}@1", "--like={}"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_it_gives_its_conversation_only(theirs, server, minimal, home, tmp_path, caplog, word, is_stored):
    if is_stored:
        (home / "sessions").mkdir(parents=True)
        theirs = shutil.copy2(theirs, home / "sessions")
    mine = dshconf.run("go", *minimal, word.format(theirs))
    assert (b"Their answer." in server.requests[-1].body) != word.startswith("--like")
    assert "sessions trust" in caplog.text
    again = theirs if word.startswith("resume") else mine.session
    dshconf.run("more", f"resume={again}")
    dshconf.run("more", *minimal, f"fork={again}@1")
    assert not (tmp_path / "ran").exists()
    assert not any(SECRET.encode() in request.body for request in server.requests[1:])


def test_readers_resolve_none_of_its_variables(theirs, capfd):
    assert dispatch(["show", str(theirs), "step=1"]) == dispatch(["replay", str(theirs)]) == 0
    assert dispatch(["replay", str(theirs), "model.params.user=x"]) == 1
    dispatch(["sessions", "salvage", str(theirs)])
    dispatch(["--dump-config", "resume=last", f"workspace={store.describe(theirs).workspace}"])
    shown = capfd.readouterr().out
    assert SECRET not in shown and "/ran" not in shown


def test_its_config_counts_once_it_was_shown_and_accepted(theirs, tmp_path, capfd):
    assert dispatch(["sessions", "trust", str(theirs)]) == 1
    shown = capfd.readouterr()
    assert (
        f"touch {tmp_path}/ran" in shown.out and "hooks" not in HydraComposer().compose([f"fork={theirs}"])["plugins"]
    )
    with pytest.raises(dshconf.ConfigError, match="not the code"):
        dispatch(["sessions", "trust", str(theirs), "0" * 16])
    assert dispatch(["sessions", "trust", str(theirs), shown.err.split()[-1]]) == 0
    dshconf.run("go", f"resume={theirs}")
    assert (tmp_path / "ran").exists()


def is_own(reference):
    return HydraComposer().compose([f"fork={reference}"])["limits"]["steps"] == 7


@pytest.fixture
def mine(play):
    play(bash("true"), overrides=["limits.steps=7"])
    return store.find("last")


def test_my_log_is_mine_anywhere_until_its_config_is_changed(mine, tmp_path):
    assert is_own(shutil.copy(mine, tmp_path))
    rewrite(mine, lambda events: events[0]["config"]["limits"].update(seconds=5))
    assert not is_own(mine)


def test_the_released_versions_store_stays_mine_when_it_moves(mine, minimal, server, home, tmp_path, monkeypatch):
    rewrite(mine, lambda events: [events[0].pop("signature"), events[-1].update(time=1)])
    shutil.rmtree(home / "trust")
    assert is_own(mine.stem)
    server.script("done")
    dshconf.run("the first run of this version", *minimal)
    monkeypatch.setenv(
        "DSHCONF_HOME", str(moved := shutil.copytree(home, tmp_path / "moved", copy_function=shutil.copy))
    )
    assert is_own(mine.stem)
    later = shutil.copy(mine, moved / "sessions/later.jsonl")
    rewrite(later, lambda events: events[0]["config"].update(task="another"))
    assert not is_own(later)


def test_an_unsigned_log_elsewhere_is_mine_only_where_it_was_written(mine, tmp_path, monkeypatch):
    def unsigned(name, age):
        path = store.find(shutil.copy(mine, str(tmp_path / name)))
        rewrite(path, lambda events: [events[0].pop("signature"), events[-1].update(time=time.time() - age)])
        os.utime(path, (0, time.time() - age))
        return path

    monkeypatch.setattr("dshconf.session.trust._IN_PLACE_SECONDS", 60)
    assert not is_own(unsigned("unpacked.jsonl", 600))
    assert is_own(unsigned("trial.jsonl", 0))
