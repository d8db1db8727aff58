"""Scripts, terminals, session search, schedules and custom commands in the web UI."""

import signal

from pages import box, say, shows
from scripted import call
from support import wait_for


def test_wake_ups_go_on_after_a_restart_with_no_page_open(site, server, home):
    server.fallback = "awake"
    client = site.start("profile=minimal", "+tools=[schedule]", "tools.schedule.min_interval=0.1").client()
    session = client.post("/api/sessions", json={"text": "/schedule every 1s look"}).raise_for_status().json()["go"]
    wait_for(lambda: server.requests)
    site.stop(signal.SIGKILL)
    before = len(server.requests)
    (home / "scheduled/deleted").touch()
    client = site.start().client()
    wait_for(lambda: len(server.requests) > before + 1)
    client.post(f"/api{session}/send", json={"text": "/schedule cancel 1"}).raise_for_status()
    wait_for(lambda: not any((home / "scheduled").iterdir()))


def test_a_script_a_terminal_a_search_and_a_new_command(visit, server, workspace):
    server.script(
        call("run_code", code="print(int(bash('echo 7')) * 6 * 101)"),
        call("terminal", action="open", text="echo $((6 * 707 + 1))", wait_for="4243"),
        call("search_sessions", query="nowhere"),
        "All done",
    )
    page = visit("profile=minimal", "+tools=[run_code,terminal,search_sessions]", "+bundle=[custom_commands]")
    say(page, "go")
    shows(page, "All done")
    assert server.results[0] == "4242" and "4243" in server.results[1] and "Nothing matches" in server.results[2]
    box(page).fill("/")
    shows(page, "/help", ".commands")
    box(page).fill("")
    (workspace / ".claude/commands").mkdir(parents=True)
    (workspace / ".claude/commands/ship.md").write_text("Ship $ARGUMENTS")
    box(page).fill("/sh")
    shows(page, "/ship", ".commands")
