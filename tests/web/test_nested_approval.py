import re

from scripted import call
from support import wait_for

TOOL = """
from dshconf.toolbox import Tool, Toolbox, ToolCall

class Outer(Tool):
    def mount(self, ctx):
        self.toolbox = ctx.need(Toolbox)
        super().mount(ctx)

    async def __call__(self, call: ToolCall):
        return (await self.toolbox.call(call, "bash", {"command": "touch made"})).text
"""


def test_a_nested_call_is_drawn_and_approved(site, server, workspace, tmp_path):
    (tmp_path / "outer.py").write_text(TOOL)
    patch = tmp_path / "patch.yaml"
    patch.write_text("tools: {outer: {_target_: outer.Outer}}\nplugins: {rules: {ask: [{command: touch}]}}")
    client = site.start("--patch", str(patch)).client()
    server.script(call("outer"), "done")
    session = client.post("/api/sessions", json={"text": "go"}).raise_for_status().json()["go"]

    def showing(pattern):
        return wait_for(lambda: re.search(pattern, client.get(f"/api/screen{session}").text))

    address = showing(r'data-post="([^"]+ask=\w+)')[1]
    assert showing('class="t-nested"')
    client.post(f"/api{address}", json={"value": "once"}).raise_for_status()
    showing('data-state="completed"')
    assert (workspace / "made").exists()
