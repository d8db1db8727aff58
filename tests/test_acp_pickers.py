import asyncio
import json

import acp
import pytest
from editor import editing
from scripted import bash, failure
from support import KEY


def test_the_pickers_change_the_model_and_the_mode(server, minimal, workspace):
    async def test():
        server.pages["/v1/models"] = {"data": [{"id": "deepseek-v4-pro"}, {"id": "it's ${new}"}]}
        server.script("one", "two")
        async with editing(*minimal) as zed:

            async def pick(option, value):
                answer = await zed.agent.set_config_option(config_id=option, session_id=zed.session, value=value)
                return [one.current_value for one in answer.config_options]

            models, providers = (await zed.new(workspace)).config_options[1].options
            assert "deepseek-v4-pro" in [one.value for one in models.options]
            assert "model=anthropic" in [one.value for one in providers.options]
            assert await pick("model", "deepseek-v4-pro") == ["workspace-write", "deepseek-v4-pro"]
            await zed.say("go")
            await pick("model", "it's ${new}")
            assert await pick("mode", "read-only") == ["read-only", "it's ${new}"]
            await zed.say("go")
            assert "did you mean deepseek-v4-pro" in await zed.refusal(pick("model", "deepseek-v4-pr"))
            await zed.say("/model deepseek-v4-pro")
            assert zed.of("config_option_update")[-1].config_options[1].current_value == "deepseek-v4-pro"
        assert [request.json["model"] for request in server.requests] == ["deepseek-v4-pro", "it's ${new}"]

    asyncio.run(test())


def test_a_missing_or_refused_key_asks_for_a_sign_in(server, minimal, workspace, monkeypatch, cli, home):
    async def code(request):
        with pytest.raises(acp.RequestError) as refused:
            await request
        return refused.value.code

    async def test():
        monkeypatch.delenv("DEEPSEEK_API_KEY")
        server.script(failure(401), bash("touch a"), "done")
        async with editing(*minimal, "plugins.rules.ask=[{command: touch}]") as zed:
            await zed.new(workspace)
            assert [await code(zed.say("go")), await code(zed.agent.authenticate(method_id="api-key"))] == [-32000] * 2
            assert cli("acp", *minimal, "login=true", input=f"{KEY}\n", start_new_session=True).returncode == 0
            await zed.agent.authenticate(method_id="api-key")
            assert await code(zed.say("go")) == -32000
            zed.verdicts = ["project"]
            assert await zed.say("go") == "end_turn"
        assert [json.loads(path.read_text())["action"] for path in (home / "allowed").iterdir()] == ["touch a"]

    asyncio.run(test())
