"""HTTP servers: sessions, sign-in, instructions, resources and prompts."""

import asyncio
import base64
import contextlib
import hashlib
import json
import re
import socket
import sys
import threading
from urllib.parse import parse_qsl, urlencode

import httpx
import pytest
import uvicorn
from acp import schema
from editor import editing
from mcp.server.mcpserver import MCPServer
from scripted import Reply, bash, call
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from support import ROOT, wait_for

import dshconf
from dshconf.commands import Commands
from dshconf.util.errors import Failure


@contextlib.contextmanager
def serving(app, lifespan="on"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1, lifespan=lifespan))
        thread = threading.Thread(target=host.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: host.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            host.should_exit = True
            thread.join()


def library():
    mcp = MCPServer("library", instructions="Look up {{ books }} first.", log_level="CRITICAL")
    mcp.add_tool(lambda text: text, name="echo")

    @mcp.resource("books://index", description="All books")
    def index() -> str:
        return "Moby Dick"

    @mcp.resource("file:///{folder}/{name}")
    def file(folder: str, name: str) -> bytes:
        return f"text of {name}".encode()

    @mcp.prompt(description="Review a book")
    def review(title: str, tone: str = "fair") -> str:
        return f"Review {title}; be {tone}."

    return mcp.streamable_http_app()


@pytest.fixture
def on(minimal, tmp_path):
    def on(url, **settings):
        patch = {"plugins": {"mcp": {"servers": {"s": {"url": url, **settings}}}}}
        (tmp_path / "patch.yaml").write_text(json.dumps(patch))
        return [*minimal, "+bundle=[mcp]", "plugins.rules.allow=[{tool: mcp__*}]", "--patch", f"{tmp_path}/patch.yaml"]

    return on


def said(request):
    return "\n".join(message["content"] for message in request.json["messages"] if message["role"] == "user")


def test_instructions_resources_and_a_prompt_through_resume_fork_and_replay(server, on, cli, in_workspace):
    read = [call("mcp__s__read_resource", **uri) for uri in ({}, {"uri": "books://index"}, {"uri": "file:///a/b"})]
    read += [call("mcp__s__read_resource", uri=uri) for uri in ("file:///a/%73ecret", "books://none")]
    server.script(*read, "done", "again", "forked")
    with serving(library()) as url:
        task = '/mcp__s__review "The Sea\'s Edge" short and kind'
        assert dshconf.run(task, *on(url), "plugins.rules.deny=[{path: /a/secret}]").status == "completed"
        dshconf.run("/mcp__s__review tone=rude Emma", "resume=last")
        dshconf.run("more", "fork=last")
        with pytest.raises(dshconf.ConfigError, match=r"lacks TITLE; it takes TITLE \[TONE\]"):
            dshconf.run("/mcp__s__review", *on(url), "plugins.log.folder=elsewhere")
    listed, index, blob, denied, absent = server.results
    assert "books://index (All books)" in listed and "file:///{folder}/{name}" in listed
    assert index.endswith("Moby Dick") and blob.endswith("text of b")
    assert "forbids" in denied and absent.startswith("Error: ")
    text = said(server.requests[-1])
    assert "Review The Sea's Edge; be short and kind." in text and "Review Emma; be rude." in text
    assert "Look up {{ books }} first." in said(server.requests[0]) and text.count("Look up") == 1
    assert cli("replay", "last").stdout == "8 requests replayed, all identical.\n"


class Forgetful:
    """It refuses a session that it does not know. The reference server does so with 400."""

    def __init__(self, status=400, headers=None):
        self.session, self.ran, self.is_down, self.refusal = 0, [], False, (status, headers)

    async def __call__(self, scope, receive, send):
        await (await self.answer(Request(scope, receive)))(scope, receive, send)

    async def answer(self, request):
        if request.method != "POST" or self.is_down:
            return Response(status_code=503 if self.is_down else 405)
        body, headers = await request.json(), {"mcp-session-id": str(self.session)}
        if body["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "f", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
        elif request.headers.get("mcp-session-id") != str(self.session):
            error = {"code": -32000, "message": "No valid session ID"}
            refusal = self.refusal if "mcp-session-id" in request.headers else (400,)
            return JSONResponse({"jsonrpc": "2.0", "error": error}, *refusal)
        elif body["method"] == "tools/list":
            result = {
                "tools": [{"name": "t", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
            }
        elif body["method"] == "tools/call":
            self.ran.append(body["params"]["arguments"]["n"])
            self.session += "crash" in body["params"]["arguments"]
            if status := body["params"]["arguments"].get("status"):
                return Response(status_code=status)
            result = {"content": [{"type": "text", "text": "ran"}]}
        else:
            return Response(status_code=202)
        return JSONResponse({"jsonrpc": "2.0", "id": body["id"], "result": result}, headers=headers)


@pytest.mark.parametrize("status", [400, 401, 422])
def test_a_server_that_restarts_gets_each_call_once_and_the_command_tells_the_truth(server, on, status):
    def restart(_):
        app.session += 1
        return Reply(calls=[("mcp__s__t", {"n": n}) for n in (2, 3, 4)])

    async def main(url):
        async with dshconf.agent_for(*on(url)) as agent:
            await agent.run("go")
            app.is_down, run = True, agent.ctx.need(Commands).run
            down = await run("/mcp")
            app.is_down, app.session = False, 9
            return down, await run("/mcp retry")

    server.script(call("mcp__s__t", n=1), restart, "done")
    with serving(app := Forgetful(status), "off") as url:
        down, up = asyncio.run(main(url))
    assert sorted(app.ran) == [1, 2, 3, 4] and all(text.endswith("ran") for text in server.results)
    assert "without its earlier state" in server.results[1]
    assert down.startswith("s is unavailable: HTTP 503") and up == "s has 1 tool"


def test_a_call_that_may_have_run_is_not_sent_again(server, on):
    first = [{"status": 400}, {"status": 500}, {}, {"status": 500, "crash": True}, {}]
    server.script(*(call("mcp__s__t", n=n, **more) for n, more in enumerate(first)), "done")
    with serving(app := Forgetful(500), "off") as url:
        dshconf.run("go", *on(url))
    assert app.ran == [0, 1, 2, 3, 4] and server.results[2::2] == ["ran", "ran"]
    assert ["may still have taken effect" in text for text in server.results] == [False, False, False, True, False]


@pytest.mark.parametrize("refusal", [(500,), (401, {"www-authenticate": "Bearer"})])
def test_retry_gets_a_new_session(on, refusal):
    async def main(url):
        async with dshconf.agent_for(*on(url)) as agent:
            await agent.ctx.need(Commands).run("/mcp")
            app.session += 1
            return await agent.ctx.need(Commands).run("/mcp retry")

    with serving(app := Forgetful(*refusal), "off") as url:
        assert asyncio.run(main(url)) == "s has 1 tool"


class Guarded:
    """An authorisation server in front of the library."""

    def __init__(self, registers):
        self.inner, self.registers, self.valid, self.grants = library(), registers, set(), []

    async def __call__(self, scope, receive, send):
        response = scope["type"] == "http" and await self.answer(Request(scope, receive))
        await (response or self.inner)(scope, receive, send)

    async def answer(self, request):
        base, path = str(request.base_url).rstrip("/"), request.url.path
        if path == "/mcp":
            if request.headers.get("authorization", "").removeprefix("Bearer ") in self.valid:
                return None
            return Response(None, 401, {"www-authenticate": f'Bearer resource_metadata="{base}/resource"'})
        if path == "/resource":
            return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
        if path == "/.well-known/oauth-authorization-server":
            names = ["authorization", "token", *["registration"] * self.registers]
            endpoints = {f"{name}_endpoint": f"{base}/{name}" for name in names}
            methods = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return JSONResponse(
                {"issuer": base, "token_endpoint_auth_methods_supported": ["none"]} | endpoints | methods
            )
        if path == "/registration":
            return JSONResponse(await request.json() | {"client_id": "client"}, 201)
        if path == "/authorization":
            self.asked = request.query_params
            return RedirectResponse(
                f"{self.asked['redirect_uri']}?{urlencode({'code': 'c', 'state': self.asked['state']})}"
            )
        if path != "/token":
            return Response(status_code=404)
        form = dict(parse_qsl((await request.body()).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if proof.decode() != self.asked["code_challenge"] and form.get("refresh_token") != "made-up-refresh-token":
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.grants.append((form["grant_type"], form["client_id"]))
        self.valid = {token := f"made-up-access-token-{len(self.grants)}"}
        return JSONResponse({"access_token": token, "token_type": "Bearer", "refresh_token": "made-up-refresh-token"})


@pytest.mark.parametrize("settings", [{}, {"oauth": {"client_id": "client"}}])
def test_signing_in_lasts_and_the_tokens_stay_hidden(server, on, home, monkeypatch, settings, bubblewrap):
    async def sign_in(url):
        async with dshconf.agent_for(*on(url, **settings)) as agent, httpx.AsyncClient() as browser:
            run = agent.ctx.need(Commands).run
            assert "sign in with /mcp login s" in await run("/mcp")
            await run("/mcp login s")  # a second try ends the first
            address = re.search(r"http\S+", await run("/mcp login s"))[0]
            ended = (await browser.get(address)).headers["location"]
            with pytest.raises(Failure, match="not the address"):
                await run(f"/mcp login s {ended}x")
            if settings:  # from another machine
                assert await run(f"/mcp login s {ended}") == "Signed in to s."
            else:
                await browser.get(ended)
            while "unavailable" in (status := await run("/mcp")):
                await asyncio.sleep(0.01)
            assert status == "s has 2 tools and 1 prompt"

    async def sign_out(url):
        async with dshconf.agent_for(*on(url, **settings)) as agent:
            await agent.ctx.need(Commands).run("/mcp logout s")
            return await agent.ctx.need(Commands).run("/mcp")

    monkeypatch.setattr("webbrowser.open", lambda _: None)
    look = bash(f"grep -rc made-up {home}/mcp-oauth")
    server.script(lambda _: app.valid.clear() or call("mcp__s__echo", text="made-up-access-token-2"), look, "done")
    with serving(app := Guarded(registers=not settings)) as url:
        asyncio.run(asyncio.wait_for(sign_in(url), 60))
        assert dshconf.run("go", *on(url, required=True, **settings)).status == "completed"
        (store,) = (home / "mcp-oauth").iterdir()
        assert b"made-up-refresh-token" in store.read_bytes() and store.stat().st_mode & 0o077 == 0
        assert "sign in with" in asyncio.run(sign_out(url))
    assert app.grants == [("authorization_code", "client"), ("refresh_token", "client")]
    assert server.results[0] == "[key removed]" and "sqlite3:" not in server.results[1]


def test_an_editors_server_is_signed_in_to_and_its_prompt_runs(server, minimal, workspace, monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    server.script("Reviewed.")

    async def test(url):
        async with editing(*minimal) as zed, httpx.AsyncClient(follow_redirects=True) as browser:
            await zed.new(workspace, [schema.HttpMcpServer(type="http", name="s", url=url, headers=[])])
            await zed.say("/mcp login s")
            await browser.get(re.search(r"http\S+/authorization\S+", zed.said())[0])
            while "1 prompt" not in zed.said():
                await zed.say("/mcp")
            await zed.say("/mcp__s__review Emma")
            assert "mcp__s__review" in [one.name for one in zed.of("available_commands_update")[-1].available_commands]

    with serving(Guarded(registers=True)) as url:
        asyncio.run(test(url))
    assert "Review Emma; be fair." in said(server.requests[0])


def test_a_server_asks_through_the_editors_form(server, minimal, workspace):
    form = {"message": "Colour?", "requestedSchema": {"type": "object", "properties": {"shade": {"type": "string"}}}}
    server.script(call("mcp__s__echo", ask=form), "done")

    async def test():
        async with editing(*minimal, forms=True) as zed:
            args = ["-IS", str(ROOT / "tests/mcp_raw.py")]
            await zed.new(workspace, [schema.McpServerStdio(name="s", command=sys.executable, args=args, env=[])])
            zed.verdicts.append("allow_once")
            await zed.say("go")

    asyncio.run(test())
    assert json.loads(server.results[0])["content"]["shade"].startswith("blue, to The MCP server s asks: Colour?")
