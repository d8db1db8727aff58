import asyncio
import json

import pytest
from scripted import bash

import dshconf
from dshconf.agent import Agent
from dshconf.apps.cli.main import dispatch
from dshconf.commands import Commands, Switch
from dshconf.session import store


@pytest.fixture
def sessions(capsys):
    def sessions(*words):
        assert dispatch(["sessions", *words]) == 0
        return capsys.readouterr().out

    return sessions


def test_list_search_and_delete(server, minimal, sessions, workspace, tmp_path):
    assert sessions("output=json") == "[]\n"
    server.script(bash("echo Größe"), "ok", "ok", "ok")
    old = dshconf.run('fix "the"\n\x1b[2Jparser', *minimal).session
    new = dshconf.run("写文档", *minimal).session
    (tmp_path / "second").mkdir()
    fork = dshconf.run("on", f"fork={new}", f"workspace={tmp_path / 'second'}").session
    rows = sessions().splitlines()
    assert [row.split()[0] for row in rows] == [fork, new, old]
    assert rows[0].endswith(f"{tmp_path / 'second'}  [fork of {new}@1]  写文档")
    assert rows[2].endswith(f'{workspace}  fix "the" parser')
    for text, found in {"GRÖßE": [old], '"the"': [old], "文档": [fork, new], "helpful": []}.items():
        assert [entry["id"] for entry in json.loads(sessions("search", text, "output=json"))] == found
    with pytest.raises(dshconf.ConfigError, match="no session 'typo'"):
        sessions("delete", old, "typo")
    sessions("delete", new[:6])
    assert [row.split()[0] for row in sessions().splitlines()] == [fork, old]


def test_a_running_session_is_marked_followed_and_not_deleted(server, minimal):
    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            await agent.run("one")
            assert next(store.entries()).running
            with pytest.raises(store.InUse):
                store.delete(agent.log.path)
            following = store.follow(agent.log.path, after=1, interval=0.01)
            seen = [await anext(following)]
            await agent.run("two")
            seen += [await anext(following) for _ in agent.log.events[3:]]
            await following.aclose()
            assert seen == agent.log.events[2:]

    server.fallback = "ok"
    asyncio.run(main())
    assert not next(store.entries()).running


def test_slash_commands_carry_a_session_through_switches(server, minimal):
    async def chat(*lines):
        """A front end: gives what each line printed, or the session that it ran in."""
        agent = dshconf.agent_for(*minimal, "+bundle=[commands]", "model.headers.x-token=it's")
        config, left, shown = agent.config, list(lines), []
        while left:
            async with Agent(config, agent.composer) as agent:
                while left:
                    line = left.pop(0)
                    try:
                        run = agent.ctx.need(Commands).run if line.startswith("/") else agent.run
                        answer = await run(line)
                    except dshconf.Failure as error:
                        answer = str(error)
                    if isinstance(answer, Switch):
                        config = answer.config
                        break
                    shown.append(answer if isinstance(answer, str) else (agent.log.id, agent.config))
        return shown

    server.fallback = "ok"
    lines = ["/fork", "/model a", "one", "/model b", "/permissions read-only", "/permissions nope", "two", "/cost"]
    nothing, one, refused, two, cost, fork, new, listed, helped = asyncio.run(
        chat(*lines, "/fork 1", "three", "/new", "four", "/resume", "/help")
    )
    assert ("nothing to fork" in nothing, "no option 'nope'" in refused) == (True, True)
    assert [request.json["model"] for request in server.requests] == ["a", "b", "a", "a"]
    assert [len(request.json["messages"]) for request in server.requests] == [2, 4, 4, 2]
    assert {request.headers["x-token"] for request in server.requests} == {"it's"}
    assert (two[0], two[1]["permissions"]["mode"], len({one[0], fork[0], new[0]})) == (one[0], "read-only", 3)
    assert cost.startswith("200 tokens in (120 cached), 20 out")
    assert [row.split()[0] for row in listed.splitlines()] == [fork[0], one[0]]
    assert "/permissions [PRESET]" in helped
    assert "not saved for that address" in asyncio.run(chat("one", "/model model.base_url=http://127.0.0.1:9"))[1]


def test_deleting_last_spares_other_workspaces(play, cli, home, tmp_path):
    play()
    done = cli("sessions", "delete", "last", f"workspace={tmp_path}")
    assert (done.returncode, len(list(home.glob("sessions/*")))) == (2, 1)
    assert "no session ran in" in done.stderr
