import re

from scripted import bash, call
from support import wait_for


def test_a_goal_waits_for_a_background_child_that_the_page_approves(site, server, workspace):
    parent, child = [call("subagent", task="t", background=True), "idle", "thanks"], [bash("touch made"), "ok"]
    server.fallback = lambda request: (child if b"You are a subagent" in request.body else parent).pop(0)
    client = site.start("+tools=[subagent]", "plugins.rules.ask=[{command: touch}]").client()
    first = {"text": "/goal Make it verify=test -e made"}
    session = client.post("/api/sessions", json=first).raise_for_status().json()["go"]

    def showing(pattern):
        return wait_for(lambda: re.search(pattern, client.get(f"/api/screen{session}").text))

    showing("idle</p>")
    showing("A subagent in the background asks")
    address = showing(r'data-post="([^"]+ask=[\w-]+)')[1]
    client.post(f"/api{address}", json={"value": "once"}).raise_for_status()
    showing("met after round 1")
    assert (workspace / "made").exists()
