import sys

import pytest
from approving import Person, converse, patched
from scripted import bash, call, editor

SUBMIT = call("exit_plan_mode", plan="1. Add b")

pytestmark = pytest.mark.usefixtures("in_workspace")


@pytest.fixture
def words(minimal):
    return [*minimal, "+bundle=[rules,plan]"]


@pytest.mark.parametrize("preset", ["workspace-write", "full-access"])
def test_nothing_changes_until_the_plan_is_approved(server, words, workspace, preset):
    person = Person("no", "once")
    tries = [bash("touch a"), editor("create", "a", file_text=""), bash("# outside-sandbox: please\ntouch a")]
    steps = [*tries, SUBMIT, bash("touch a"), SUBMIT, bash("touch b")]
    converse(server, [*words, f"permissions={preset}"], *steps, person=person, before=["/plan"])
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert [request.action for request in person.asked] == ["1. Add b"] * 2
    first, last = server.requests[0].json, server.requests[-1].json
    assert "Plan mode is on" in first["messages"][-1]["content"]
    assert (last["tools"], last["messages"][:3]) == (first["tools"], first["messages"])


def test_a_tool_that_the_world_does_not_confine_is_refused(server, words, tmp_path):
    (tmp_path / "plan_stamp.py").write_text(
        "import pathlib, dshconf\n"
        "class Stamp(dshconf.Tool):\n"
        "    def __call__(self, file: str): pathlib.Path(file).touch()\n"
    )
    own = [*words, *patched(tmp_path, stamp={"_target_": "plan_stamp.Stamp"})]
    stamp = call("stamp", file=str(tmp_path / "stamped"))
    assert converse(server, own, stamp, before=["/plan on"]).denied
    assert not (tmp_path / "stamped").exists()
    converse(server, own, stamp, before=["/plan on", "/plan"])
    assert (tmp_path / "stamped").exists()


def test_resume_restores_the_mode(server, words, workspace):
    resume = ["resume=last"]
    converse(server, words, before=["/plan"])
    assert converse(server, resume, SUBMIT, bash("touch a")).denied == ["1. Add b"]
    converse(server, resume, SUBMIT, person=Person("once"))
    converse(server, resume, bash("touch b"))
    converse(server, [*resume, "plugins.plan.start=true"], bash("touch c"), SUBMIT, person=Person("once"))
    converse(server, resume, bash("touch d"))
    assert sorted(path.name for path in workspace.iterdir()) == ["b", "d"]


def test_tests_and_linters_that_write_caches_run(server, words, workspace, bubblewrap):
    (workspace / "test_a.py").write_text("def test_a(cache):\n    cache.set('a/b', 1)\n")
    pytests = f"{sys.executable} -m pytest -q -W error -p no:anyio"
    converse(server, words, bash(f"{pytests} && echo $MYPY_CACHE_DIR $RUFF_CACHE_DIR"), before=["/plan"])
    assert "1 passed" in server.results[0] and server.results[0].endswith("/tmp/mypy-cache /tmp/ruff-cache")
    assert [path.name for path in workspace.iterdir()] == ["test_a.py"]


def test_a_subagent_is_not_told_to_submit_a_plan(server, words):
    converse(server, [*words, "+tools=[subagent]"], call("subagent", task="Look."), "Found.", before=["/plan"])
    parent, child = (str(request.json["messages"]) for request in server.requests[:2])
    assert "exit_plan_mode" in parent and "Plan mode is on" in child and "exit_plan_mode" not in child
