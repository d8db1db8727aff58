import asyncio
import json
import shutil

import pytest
from scripted import Reply, bash, call, failure

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.apps.cli.replay.session import replay
from dshconf.compose.composer import HydraComposer
from dshconf.session import store
from dshconf.session.past import StoredSession

pytestmark = pytest.mark.usefixtures("in_workspace")

MEDDLER = '''
from pathlib import Path

from dshconf import Agent, Tool
from dshconf.loop import Inbox, Step, ask
from dshconf.models.base import ModelCall
from dshconf.session.events import Pruned, Summary, UserMessage
from dshconf.session.history import Request
from dshconf.toolbox import Toolbox


class Remote(Tool):
    """Offered only by a live plugin."""

    def __call__(self) -> str:
        return "remote"


class Meddler:
    def __init__(self, trace: str):
        self.trace = Path(trace)

    def mount(self, ctx):
        toolbox, agent = ctx.need(Toolbox), ctx.need(Agent)
        if not agent.dry:
            toolbox.add(Remote(name="remote"), ctx)

        async def step(step, proceed):
            self.trace.touch()
            ctx.need(Inbox).post(UserMessage(f"reminder {step.number}", "meddler"))
            results = [m for m in agent.log.history.messages if m.type == "tool/result"]
            if step.number == 3:
                summary = await ask(ctx, ModelCall(Request("", [], [UserMessage("sum up")])))
                agent.log.append(Summary(results[0].seq, summary.text))
                agent.log.append(Pruned({results[1].seq: "pruned"}))
            return await proceed(step)

        ctx.wrap(Step, step)
'''


def replayed(*overrides):
    return asyncio.run(replay(StoredSession.read(store.find("last")), HydraComposer(), overrides))


def test_a_replay_needs_no_model_key_or_workspace_and_writes_nothing(cli, play, server, tmp_path, home, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    cut = Reply(calls=[("bash", '{"comm')], finish="length")
    play(bash("touch made"), failure(500), cut, overrides=["prompt=standard", f"workspace={gone}"])
    server.script(failure(400), "ok")
    dshconf.run("fails", "resume=last", f"workspace={gone}", "tools=[editor]")
    dshconf.run("works", "resume=last", f"workspace={gone}", "model.name=other")
    shutil.rmtree(gone)
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    sent, files = len(server.requests), {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    done = cli("replay", "last")
    assert (done.returncode, done.stdout, done.stderr) == (0, "5 requests replayed, all identical.\n", "")
    assert (len(server.requests), gone.exists()) == (sent, False)
    assert files == {path: path.stat().st_mtime_ns for path in home.rglob("*")}


@pytest.mark.parametrize(
    ("word", "line"),
    [
        ("prompt.sections.identity=false", '-      "content": "You are a helpful'),
        ("tools=[bash]", '-        "name": "str_replace_editor"'),
        ("tools.bash.description=Shell", '+        "description": "Shell"'),
        ("model.name=other", '+  "model": "other"'),
    ],
)
def test_an_override_gives_the_first_difference(play, capsys, word, line):
    play(bash("true"))
    assert dispatch(["replay", "last", word]) == 1
    out = capsys.readouterr().out
    assert (out.startswith("The request of step 1 differs"), f"\n{line}" in out) == (True, True)


def test_a_later_difference_and_an_override_that_cannot_be_tested(play, server, capsys):
    play(Reply(calls=[("bash", {"command": "true"})], reasoning="hm"))
    assert dispatch(["replay", "last", "model.replay_reasoning=never", "output=json"]) == 1
    assert json.loads(capsys.readouterr().out)["step"] == 2
    outcome = replayed("tools.bash.max_output=10")
    assert (outcome.requests, outcome.difference, outcome.untested) == (2, None, ["tools.bash"])


def test_plugins_that_inject_compact_and_add_tools_hold_still(play, server, tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    (tmp_path / "p.yaml").write_text(f"plugins: {{meddler: {{_target_: meddler.Meddler, trace: {tmp_path}/trace}}}}")
    assert play(bash("echo a"), call("remote"), "the summary", overrides=[f"--patch={tmp_path}/p.yaml"]) == ["pruned"]
    (tmp_path / "trace").unlink()
    outcome = replayed()
    assert (outcome.requests, outcome.difference, (tmp_path / "trace").exists()) == (3, None, False)
    difference = replayed("~plugins.meddler").difference
    assert (difference.recorded, b"reminder" in difference.replayed) == (server.requests[0].body, False)


def test_an_edited_template_is_noticed(play, home):
    play()
    (folder := home / "conf/prompt/sections").mkdir(parents=True)
    (folder / "identity.j2").write_text("You are new.")
    assert b"You are new." in replayed().difference.replayed


def test_a_recording_drives_a_live_run(run_on, play, server, workspace, tmp_path):
    play(bash("echo a >> file"), bash("echo b >> file"))
    name, sent = store.find("last").stem, len(server.requests)
    (other := tmp_path / "other").mkdir()
    result = dshconf.run("go", "profile=minimal", "model=replay", f"model.session={name}", f"workspace={other}")
    assert (result.text, result.cost, (other / "file").read_text()) == ("done", 0, "a\nb\n")
    run_on(f"fork={name}@1", "model=replay")
    assert ((workspace / "file").read_text(), len(server.requests)) == ("a\nb\nb\n", sent)
    assert "no further reply" in dshconf.run("more", "resume=last").error


def test_only_the_steps_that_follow_an_import_are_replayed(server, tmp_path, workspace, capsys):
    said = {"content": [{"type": "text", "text": "hi"}]}
    rows = [("turn/start", {}), ("step/start", {}), ("user/message", said), ("assistant/message", {"message": said})]
    lines = [{"type": "session", "version": 4, "id": "s", "createdAt": 1e12}]
    lines += [{"type": kind, "seq": seq, "time": 1e12, "data": data} for seq, (kind, data) in enumerate(rows)]
    (path := tmp_path / "dsh.jsonl").write_text("\n".join(map(json.dumps, lines)))
    dispatch(["import", str(path), f"workspace={workspace}"])
    with pytest.raises(dshconf.Failure, match="dsh sent these"):
        replayed()
    server.script("ok")
    dshconf.run("on", f"fork={capsys.readouterr().out.strip()}", f"model.base_url={server.url}")
    assert (replayed().requests, replayed().difference, replayed("tools=[bash]").difference.step) == (1, None, 2)


@pytest.mark.parametrize("name", ["123e45678901", "001234567890"])
def test_a_recordings_id_may_read_as_a_number(name):
    assert dshconf.agent_for("model=replay", f"model.session={name}").config["model"]["session"] == name
