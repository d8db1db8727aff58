"""A project's settings, and the user's trust in them."""

import asyncio
import json
import shutil

import pytest
from editor import editing

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.compose.composer import HydraComposer
from dshconf.compose.project import Project, Settings

PATCH = "limits: {steps: 7}\nprompt: {sections: {house: true}}\n"


@pytest.fixture
def project(workspace, in_workspace):
    for folder in (".git", "sub", ".dshconf/conf/prompt/sections"):
        (workspace / folder).mkdir(parents=True)
    (workspace / ".dshconf/patch.yaml").write_bytes(b"\xef\xbb\xbf" + PATCH.replace("\n", "\r\n").encode())
    (workspace / ".dshconf/conf/prompt/sections/house.j2").write_text("House rule one.")
    return workspace


@pytest.fixture
def trust(capsys):
    def trust():
        assert dispatch(["trust"]) == 1
        shown = capsys.readouterr().out
        assert dispatch(["trust", shown.split()[-1]]) == 0
        return shown

    return trust


def steps(*overrides):
    return HydraComposer(projects=True).compose(overrides)["limits"]["steps"]


def test_only_what_was_trusted_is_loaded(project, trust, server, caplog):
    def prompt(*more):
        server.script("ok")
        sessions.append(dshconf.run("go", f"model.base_url={server.url}", "~plugins.checkpoints", *more).session)
        return server.requests[-1].json["messages"][0]["content"]

    sessions = []
    assert "House rule" not in prompt() and "are new; they are not used" in caplog.text
    assert "+limits: {steps: 7}" in trust()
    assert "House rule one." in prompt()
    assert [steps("workspace=sub"), steps("limits.steps=2"), steps("profile=minimal")] == [7, 2, None]
    assert HydraComposer().compose([])["limits"]["steps"] is None

    (project / ".dshconf/conf/prompt/sections/house.j2").write_text("House rule two.\x1b[2K")
    assert "House rule one." in prompt() and "have changed" in caplog.text
    assert "-House rule one.\n  +House rule two.\\x1b[2K" in trust()
    assert "House rule two." in prompt()
    assert dispatch(["replay", sessions[1]]) == 0
    assert dispatch(["trust", "forget"]) == 0 and steps() is None


def test_the_agent_cannot_drop_or_hide_trusted_settings(project, trust):
    trust()
    shutil.rmtree(project / ".dshconf")
    (project / "sub/.mcp.json").write_text("{}")
    assert steps("workspace=sub") == 7 and "have changed" in Project.around(str(project / "sub")).notice()


def test_a_sweep_takes_no_project_settings(project, trust, capsys):
    trust()
    for more, is_used in (([], True), (["trials=2"], False)):
        dispatch([*more, "task=go", "--dump-config"])
        shown = capsys.readouterr().out
        assert "prompt:" in shown and ("house" in shown) == is_used


def test_settings_that_changed_are_linked_or_do_not_work_are_refused(project, trust, tmp_path):
    with pytest.raises(dshconf.ConfigError, match="not the code"):
        dispatch(["trust", "0" * 24])
    trust()
    (project / ".dshconf/patch.yaml").write_text("limts: {steps: 1}")
    with pytest.raises(dshconf.ConfigError, match=f"{project}/.dshconf/patch.yaml: unknown key limts"):
        trust()
    (project / ".mcp.json").symlink_to(tmp_path / "elsewhere")
    assert "is a link" in Project(project).notice() and steps() == 7


def test_the_projects_servers_are_sandboxed_unless_it_says_otherwise(project, trust):
    servers = {"a": {"command": "./serve"}, "b": {"command": "docker", "sandbox": False}}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    trust()
    (project / ".mcp.json").write_text("{}")
    composer = HydraComposer(projects=True)
    row = composer.build(composer.compose(["workspace=sub"]), "plugins.mcp")
    found = row.project.servers(str(project / "sub")).values()
    assert [(server.sandbox, server.project) for server in found] == [(True, str(project)), (False, str(project))]


def test_an_editor_is_told_and_can_trust(project, server):
    async def test():
        server.script("ok")
        async with editing(f"model.base_url={server.url}", "~plugins.checkpoints", "workspace=/") as zed:
            await zed.new(project)
            await zed.until(lambda: "/trust shows them" in zed.said())
            await zed.say("/trust")
            await zed.say(f"/trust {zed.said().split()[-2]}")
            await zed.say("go")
        assert "House rule one." in server.requests[0].json["messages"][0]["content"]

    asyncio.run(test())


def test_trusting_midway_reaches_the_session_and_what_follows_from_it(project, server):
    (project / ".dshconf/patch.yaml").write_text(PATCH + "permissions: {mode: full-access}\n")
    server.fallback = "ok"

    async def test():
        composer = HydraComposer(projects=True)
        talk = Conversation(composer, FrontEnd())
        words = [f"model.base_url={server.url}", "~plugins.checkpoints", "permissions=read-only"]
        await talk.open(composer.compose(words))
        try:
            for line in ("go", f"/trust {Settings.read(project).code}", "go", "/fork", "go", "/new", "go"):
                await talk.submit(line)
                await talk.finished()
            assert (talk.agent.config["limits"]["steps"], talk.agent.config["permissions"]["mode"]) == (7, "read-only")
        finally:
            await talk.close()

    asyncio.run(test())
    assert [b"House rule one." in request.body for request in server.requests] == [False, True, True, True]


def test_a_worktree_has_the_settings_that_were_trusted_for_its_project(project, trust):
    trust()
    shutil.copytree(project / ".dshconf", project / ".worktrees/side/.dshconf")
    (project / ".worktrees/side/.git").write_text("gitdir: ../../.git/worktrees/side")
    assert steps("workspace=.worktrees/side") == 7 and not Project.around(f"{project}/.worktrees/side").notice()
