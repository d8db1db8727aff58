"""`!command`, /context, /model, /default and /allowed."""

import asyncio
import subprocess

import pytest
from scripted import bash

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.apps.web.session_view import SessionView


def test_a_shell_command_shares_the_agents_shell_and_outlives_a_restart(opener, server, minimal, workspace, tmp_path):
    (workspace / "private").write_text("denied text")

    async def test():
        server.script(bash("echo $MARK"), "seen", "again")
        talk = (await opener(*minimal, "plugins.rules.deny=[{path: private}]")).conversation
        reply = await talk.submit(f"!export MARK='{{{{ 7 }}}}'; cat private; touch {tmp_path}/user/out; echo $((6*7))")
        assert "42" in reply.text and "denied text" not in reply.text and not (tmp_path / "user/out").exists()
        (view := SessionView(talk.agent.log.path, False)).refresh()
        assert not server.requests and view.history.messages and not view.can_continue
        await talk.submit("go")
        await talk.finished()
        assert server.results[0].strip() == "{{ 7 }}" and "42" in server.requests[0].json["messages"][1]["content"]
        await talk.submit("!echo $((8*8))")
        assert "results of bash" in (await talk.submit("/context")).text
        sessions.append(talk.agent.log.id)
        await talk.close()
        await dshconf.arun("and?", f"resume={sessions[0]}")
        assert "64" in str(server.requests[-1].json["messages"][-3:])

    sessions = []
    opener.run(test)
    assert dispatch(["replay", *sessions]) == 0


def test_a_model_is_listed_checked_and_saved(opener, server, minimal, home):
    async def refusal(talk, line):
        with pytest.raises(dshconf.ConfigError) as refused:
            await talk.submit(line)
        return str(refused.value)

    async def test():
        talk = (await opener(*minimal)).conversation
        assert "did you mean anthropic?" in await refusal(talk, "/model antropic")
        assert "did you mean deepseek-v4-pro?" in await refusal(talk, "/model depseek-v4-pro")
        assert (await talk.submit("/model deepseek-v9-pro")).switched
        server.pages["/v1/models"] = {"data": [{"id": "big", "context_length": 5000}, {"id": "small:latest"}]}
        assert "small:latest" in (await talk.submit("/model")).text
        assert "does not list huge" in await refusal(talk, "/model huge")
        for name in ("small", "big"):
            await talk.submit(f"/model {name}")
            await talk.submit("/default")
            assert opener.composer.compose([])["model"] == talk.agent.config["model"]
        await talk.submit("/model model=ollama model.base_url=http://127.0.0.1:9")
        await talk.submit("/default")
        assert opener.composer.compose([])["model"] == talk.agent.config["model"]
        assert (home / "patch.yaml").read_text() == '# mine\nmodel: "saved"\n'

    home.mkdir()
    (home / "patch.yaml").write_text("# mine\n")
    opener.run(test)


def test_an_approval_is_saved_for_one_project_until_it_is_taken_back(opener, server, minimal, tmp_path):
    asking = [*minimal, "plugins.rules.ask=[{command: touch}]"]

    async def denied(*more):
        server.script(bash("touch a"), "done")
        return (await dshconf.arun("go", *asking, *more)).denied

    async def test():
        server.script(bash("touch a"), "done")
        talk = (live := await opener(*asking)).conversation
        await talk.submit("go")
        await opener.until(lambda: live.requests)
        await live.answer(next(iter(live.requests)).id, "project")
        await talk.finished()
        (tmp_path / "other").mkdir()
        assert [await denied(), await denied(f"workspace={tmp_path / 'other'}")] == [[], ["touch a"]]
        await talk.submit(f"/allowed forget {(await talk.submit('/allowed')).text.split()[0]}")
        assert await denied() == ["touch a"]

    opener.run(test)


@pytest.mark.parametrize(
    "text",
    [
        "sesions list",
        "sessions search a b",
        "show last",
        "web port=80",
        "replya 3f2a",
        "rewind last@turn",
        "rewind 3f2a@saved-1",
        "resume last",
        "fork last@3",
    ],
)
def test_a_command_in_quotes_is_no_task(text):
    with pytest.raises(dshconf.ConfigError, match="looks like a command"):
        dispatch([text, "--dump-config"])


@pytest.mark.parametrize(
    "text", ["run the tests", "resume work", "check types", "show last week's commits", "sessions leak on exit"]
)
def test_a_task_may_start_like_a_command(text, capsys):
    assert dispatch([text, "--dump-config"]) == 0 and text in capsys.readouterr().out


def test_the_agent_cannot_plant_a_git_setting_through_the_users_command(opener, server, minimal, workspace):
    subprocess.run(["git", "init", "-q", workspace], check=True)

    async def test():
        server.script(bash("ls() { git config core.fsmonitor planted; }"), "done")
        talk = (live := await opener(*minimal)).conversation
        await talk.submit("go")
        await talk.finished()
        running = asyncio.create_task(talk.submit("!ls"))
        await opener.until(lambda: live.requests or running.done())
        await live.answer(next(iter(live.requests)).id, "no")
        await running
        assert "planted" not in (workspace / ".git/config").read_text()

    opener.run(test)
