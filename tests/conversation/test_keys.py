"""One provider's key never goes to the address that was given for another."""

import asyncio
import json

import pytest
from editor import editing
from scripted import ModelServer

from dshconf.apps.base import Launch
from dshconf.apps.web import saved
from dshconf.apps.web.choices import Choices
from dshconf.apps.web.manager import SessionManager
from dshconf.compose.composer import HydraComposer
from dshconf.compose.default_model import save_default
from dshconf.session.overrides import extended
from dshconf.util.home import find_key

B_KEY, A_HEADER = "made-up-key-of-provider-b", "made-up-token-of-provider-a"


@pytest.fixture
def b():
    with ModelServer() as other:
        other.fallback = "from b"
        saved.save_provider(HydraComposer(), "b", "_chat", other.url, "b-model", 9000, B_KEY)
        yield other


@pytest.fixture(params=["overrides", "patch"])
def launch(request, server, workspace, tmp_path):
    """Ways to start with settings for provider A."""
    server.fallback = "from a"
    (patch := tmp_path / "a.yaml").write_text(
        json.dumps({"model": {"base_url": server.url, "headers": {"x-token": A_HEADER}}})
    )
    return ["profile=minimal", f"workspace={workspace}"] + {
        "overrides": [f"model.base_url={server.url}", f"model.headers.x-token={A_HEADER}"],
        "patch": ["--patch", str(patch)],
    }[request.param]


def assert_only_b_was_asked(server, b, times=1):
    assert not server.requests
    assert [(sent.headers["authorization"], sent.headers.get("x-token")) for sent in b.requests] == [
        (f"Bearer {B_KEY}", None)
    ] * times


@pytest.mark.parametrize("by_default", [False, True])
def test_a_new_session_of_the_web_ui(opener, server, b, launch, by_default):
    manager = SessionManager(Launch(opener.composer.compose(["web", *launch]), opener.composer, []), None, 60, "", {})
    assert opener.composer.compose(Choices().for_new_session(manager))["model"]["base_url"] == server.url
    if by_default:
        save_default(opener.composer, "b")

    async def test():
        talk = (await opener(*Choices(model="" if by_default else "b").for_new_session(manager))).conversation
        await talk.submit("go")
        await talk.finished()

    opener.run(test)
    assert_only_b_was_asked(server, b)


@pytest.mark.parametrize(
    "lines", [["/model b", "/permissions read-only"], ["DEFAULT", "/new"], ["go", "/fork model=b"]]
)
def test_the_commands_of_an_editor(server, b, launch, workspace, lines):
    async def main():
        async with editing(*launch) as zed:
            await zed.new(workspace)
            for line in lines:
                save_default(HydraComposer(), "b") if line == "DEFAULT" else await zed.say(line)
            server.requests.clear()
            await zed.say("go")
            save_default(HydraComposer(), "b")
            await zed.new(workspace)
            await zed.say("go")

    asyncio.run(main())
    assert_only_b_was_asked(server, b, 2)


def test_a_key_variable_of_the_launch_does_not_follow_a_new_default(b):
    launched = (composer := HydraComposer()).compose(["model.key_env=KEY_OF_A"])
    save_default(composer, "b")
    model = composer.compose(extended(composer, launched, launched.args, []))["model"]
    assert (model["base_url"], find_key(model["key_env"])) == (b.url, B_KEY)


def test_a_provider_saved_with_a_new_address_keeps_its_new_key_from_old_sessions(b):
    composer = HydraComposer()
    old = composer.compose(["model=b"])["model"]
    saved.save_provider(composer, "b", "_chat", "http://127.0.0.1:9/v1", "m", 9000, "made-up-key-for-the-new-address")
    new = composer.compose(["model=b"])["model"]
    assert (find_key(old["key_env"]), find_key(new["key_env"])) == (B_KEY, "made-up-key-for-the-new-address")


def test_a_secret_in_a_list_is_handed_on_when_the_session_is_opened_again(server, minimal, workspace, tmp_path):
    servers = {"tracker.local": {"command": "true", "args": ["--token", A_HEADER], "disabled": True}}
    (patch := tmp_path / "mcp.yaml").write_text(json.dumps({"plugins": {"mcp": {"servers": servers}}}))
    server.fallback = "ok"

    async def test():
        async with editing(*minimal, "+bundle=[mcp]", "--patch", str(patch)) as zed:
            await zed.new(workspace)
            await zed.say("one")
            await zed.agent.load_session(cwd=str(workspace), session_id=zed.session, mcp_servers=[])
            await zed.say("/model model.name=other")
            assert await zed.say("two") == "end_turn"

    asyncio.run(test())
    assert server.requests[-1].json["model"] == "other"


@pytest.mark.parametrize("option", ["--config-dir", "-cd", "--config-path"])
def test_a_config_folder_counts_in_each_of_its_spellings(option, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text("defaults: [_chat, _self_]\nname: m\nbase_url: http://127.0.0.1:9/v1\n")
    launched = (composer := HydraComposer()).compose([option, str(tmp_path), "model.key_env=KEY_OF_A"])
    model = composer.compose(extended(composer, launched, launched.args, ["model=mine"]))["model"]
    assert model["name"] == "m" and model["key_env"] != "KEY_OF_A"
