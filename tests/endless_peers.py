"""The cases of past_limits.py in which a server or a program sends without end. Each is on loopback or a pipe."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from scripted import ModelServer, call

import dshconf
from dshconf.models.base import Model
from dshconf.models.listing import offered_models

MINIMAL = ["--no-home-patch", "profile=minimal", "permissions=full-access", "model.key_env=null"]
MEGABYTE = b"x" * (1 << 20)


class Endless(BaseHTTPRequestHandler):
    """Answers /STATUS/KIND/ENCODING/... with a body that has no end."""

    def do_GET(self):
        _, status, kind, encoding, *_ = self.path.split("/")
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(int(status))
        self.send_header("content-type", {"json": "application/json", "events": "text/event-stream"}[kind])
        self.send_header("content-encoding", encoding)
        self.end_headers()
        pack = zlib.compressobj(1, wbits=31).compress if encoding == "gzip" else bytes
        with contextlib.suppress(OSError):
            self.wfile.write(pack(b'data: "' if kind == "events" else b'{"a": "'))
            while True:
                self.wfile.write(pack(MEGABYTE))

    do_POST = do_GET

    def log_message(self, *_):
        pass


SITE = ThreadingHTTPServer(("127.0.0.1", 0), Endless)
threading.Thread(target=SITE.serve_forever, daemon=True).start()


def url(status=200, kind="json", encoding="identity"):
    return f"http://127.0.0.1:{SITE.server_port}/{status}/{kind}/{encoding}/v1"


def turn(*words, step=None, patch=None):
    """The result of the call that `step` makes, or else the turn's error."""

    async def main(server):
        Path("patch.yaml").write_text(json.dumps(patch or {}))
        async with dshconf.agent_for(
            *MINIMAL, f"model.base_url={server.url}", *words, "--patch", "patch.yaml"
        ) as agent:
            result = await agent.run("go")
        return server.results[0] if step else result.error

    def run():
        with ModelServer() as server:
            server.script(*filter(None, [step]), "done")
            return asyncio.run(main(server))

    return run


def zeros(start=""):
    return ["sh", "-c", f"printf '{start}'; exec cat /dev/zero"]


def mcp(**server):
    return turn("+bundle=[mcp]", patch={"plugins": {"mcp": {"servers": {"s": server | {"required": True}}}}})


def language_server(start):
    servers = {"basedpyright": None, "pyright": None, "pylsp": {"command": zeros(start)}}
    step = call("lsp", operation="symbols", path=__file__)
    return turn("+tools=[lsp]", step=step, patch={"tools": {"lsp": {"servers": servers}}})


def other_agent(bundle, name):
    patch = {"tools": {"subagent": {"agents": {name: {"command": zeros(), "key_env": None}}}}}
    return turn(f"+bundle=[{bundle}]", step=call("subagent", task="go", agent=name), patch=patch)


def model_list():
    async def main():
        async with dshconf.agent_for(*MINIMAL, f"model.base_url={url()}") as agent:
            await offered_models(agent.ctx.need(Model), 60)

    asyncio.run(main())


def editor():
    argv = [sys.executable, "-m", "dshconf", "acp", *MINIMAL, "model.base_url=http://127.0.0.1:9"]
    with subprocess.Popen(zeros(), stdout=subprocess.PIPE) as source:
        done = subprocess.run(argv, stdin=source.stdout, capture_output=True, text=True)
    return f"{done.returncode} {done.stderr}"


def search(**answer):
    words = "+tools=[web_search]", "+bundle=[searxng]", f"plugins.search.base_url={url(**answer)}"
    return turn(*words, step=call("web_search", query="a"))


CASES = {
    "provider's error": (turn(f"model.base_url={url(500)}", "plugins.retry.retries=0"), "HTTP 500"),
    "model list": (model_list, "is no list of models"),
    "local MCP server": (mcp(command="sh", args=zeros()[1:]), "over 64 MiB"),
    "MCP answer": (mcp(url=url()), "over 64 MiB"),
    "packed MCP answer": (mcp(url=url(encoding="gzip")), "over 64 MiB"),
    "MCP error": (mcp(url=url(500)), "HTTP 500"),
    "MCP event": (mcp(url=url(kind="events")), "67108864"),
    "language server": (language_server(r"Content-Length: 5000000000\r\n\r\n"), "over 64 MiB"),
    "language server's header": (language_server(""), "over 64 MiB"),
    "search": (search(), "over 16 MiB"),
    "packed search": (search(encoding="gzip"), "over 16 MiB"),
    "editor": (editor, "1 dshconf: the editor sent a message of over 64 MiB\n"),
    "ACP agent": (other_agent("acp_agent", "acp"), "over 64 MiB"),
    "Codex": (other_agent("codex", "codex"), "over 64 MiB"),
}
