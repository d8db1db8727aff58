"""The pages in Chromium, against the real server."""

import base64
import json
import re
import signal
import threading
from urllib.parse import urlsplit

from pages import ASKING, add_provider, box, click, ends, say, shows
from playwright.sync_api import expect
from scripted import DONE, HANG, Raw, Reply, bash, call, chunk, editor
from suites import add_task, messages, obey
from support import KEY, running, unique_sleep, wait_for
from transcripts import PIXEL, long_session, save

import dshconf


def test_from_a_first_run_to_a_finished_edit(visit, site, server, workspace, home, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    (project := workspace / "tides").mkdir()
    (project / "notes.txt").write_text("low tide\n")
    site.words = []
    page = visit()
    click(page, "Open settings", "link")
    assert "token" not in page.url
    add_provider(page, "local", server.url, "m${x}", KEY)
    shows(page, "key saved", "#provider-local")
    click(page, "Test connection")
    shows(page, "Reached.", "#tested-local")
    assert KEY not in page.content() and (home / "keys.json").stat().st_mode & 0o777 == 0o600

    click(page, "New session", "link")
    click(page, "Browse")
    click(page, "tides")
    shows(page, str(project), "#dialog")
    click(page, "Use this folder")
    change = editor("str_replace", "notes.txt", old_str="low", new_str="high")
    server.script(editor("view", "notes.txt"), change, Reply("**Done**\n```python\nimport os\n```", reasoning="Hm."))
    page.get_by_label("Images", exact=True).set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)}
    )
    expect(page.get_by_label("Remove this image")).to_be_visible()
    say(page, "Raise the tide")
    shows(page, "Done", "#blocks strong")
    shows(page, "+high tide", ".t-diff")
    shows(page, "import", "#blocks .hl-kn")
    expect(page.locator(".t-user img")).to_have_js_property("naturalWidth", 1)
    assert (project / "notes.txt").read_text() == "high tide\n"
    assert (server.requests[0].json["model"], server.requests[0].headers["authorization"]) == ("m${x}", f"Bearer {KEY}")


def test_steer_queue_and_stop(visit, server, workspace):
    gate, sleep = threading.Event(), unique_sleep()
    waits = bash("echo early-$((1+1)); until [ -e go ]; do sleep 0.02; done")
    streams = Raw([chunk({"content": "So *far*"}), gate, chunk({}, "stop"), DONE])
    server.script(waits, streams, bash(sleep), Raw([HANG]))
    page = visit("profile=minimal")
    say(page, "begin")
    shows(page, "early-2", ".t-tail")
    say(page, "afterwards", "Alt+Enter")
    say(page, "use tabs")
    shows(page, "use tabs", "#waiting")
    (workspace / "go").touch()
    shows(page, "far", "#live em")
    assert messages(server.requests[1], "user")[-1] == "use tabs" and b"afterwards" not in server.requests[1].body
    gate.set()
    wait_for(lambda: running(sleep))
    assert messages(server.requests[2], "user")[-1] == "afterwards"
    click(page, "Stop")
    ends(page, "interrupted")
    assert not running(sleep) and len(server.requests) == 3


def test_an_approval_the_queue_and_a_draft_outlast_a_reload_and_a_restart(visit, site, server, workspace):
    asks = call("ask_user", question="Which?", options=["red", "blue"])
    made = bash("touch made; echo once >> count")
    server.script(bash("touch first; export A=1"), made, made, asks, "Made it.", "And that too.")
    page = visit(*ASKING)
    say(page, "go")
    shows(page, "touch first", "#asks")
    say(page, "one more thing", "Alt+Enter")
    shows(page, "one more thing", "#waiting")
    box(page).fill("a draft")
    page.reload()
    expect(box(page)).to_have_value("a draft")
    assert not (workspace / "first").exists()
    click(page, "Allow once")
    shows(page, "touch made", "#asks")

    site.stop(signal.SIGKILL)
    expect(page.locator("#offline")).to_be_visible()
    site.start()
    expect(page.locator("#locked")).to_be_visible()
    (other := page.context.new_page()).goto(site.link.replace("/?", f"{urlsplit(page.url).path}?"))
    shows(page, "before a restart", "#asks")
    click(page, "Allow once")
    shows(page, "this call did not run")  # the shell that held the variable is gone
    expect(page.locator("#asks")).not_to_contain_text("before a restart")
    assert not (workspace / "made").exists()
    click(page, "Allow once")
    click(other, "blue")
    for tab in (page, other):
        shows(tab, "And that too.")
        expect(box(tab)).to_have_value("a draft")
    assert (workspace / "first").exists() and (workspace / "count").read_text() == "once\n"
    assert "blue" in server.results[-1] and messages(server.requests[-1], "user")[-1] == "one more thing"


def test_the_trajectory_forks_with_a_steps_files_and_rewinds(visit, server, workspace):
    server.script(bash("echo one > a"), bash("echo two > a"), "Both.", "Forked.")
    page = visit()
    say(page, "count")
    shows(page, "Both.")
    ends(page)
    click(page, "Trajectory", "link")
    shows(page, "Step 3 of 3", "#inspector")
    page.keyboard.press("k")
    shows(page, "Step 2 of 3", "#inspector")
    click(page, "Request diff", "tab")
    shows(page, "echo one", "#changes")
    with page.expect_download() as download:
        click(page, "Download")
    assert download.value.path().read_bytes() == server.requests[1].body

    page.get_by_label("Search this session").fill("ECHO ONE")
    expect(page.locator("#rows a")).to_have_count(1)
    page.locator("#rows a").click()
    shows(page, "Step 1 of 3", "#inspector")
    click(page, "Fork from here")
    page.get_by_label("Overrides").fill("model.name=other")
    page.get_by_label("Message, if any").fill("differently")
    click(page, "Fork")
    shows(page, "Forked.")
    assert server.requests[-1].json["model"] == "other" and b"echo two" not in server.requests[-1].body
    assert (workspace.with_name("project-fork1") / "a").read_text() == "one\n"

    page.locator("#heading a").click()
    click(page, "Rewind")
    page.get_by_role("dialog").get_by_role("button", name="Rewind").click()
    shows(page, "Paths rewound: 1", "#toast")
    assert (workspace / "a").read_text() == "one\n"
    click(page, "Session menu")
    with page.expect_download() as download:
        click(page, "Export as ATIF")
    assert json.loads(download.value.path().read_bytes())["steps"][-1]["message"] == "Both."


def test_hostile_markup_stays_text_and_an_input_method_keeps_enter(visit, server):
    markup = "<img src=x onerror=document.title=1><script>document.title=1</script><button data-post=/x>b</button>"
    reply = f"{markup}\n\n[a](javascript:alert(1)) ![i](http://127.0.0.1:9/i.png) [b](/api/screen/) end"
    server.script(bash(f"echo '{markup}' | tr b B"), Reply(reply, reasoning=markup))
    page = visit("profile=minimal")
    box(page).fill("日本")
    for init in ({"isComposing": True}, {"keyCode": 229}):
        box(page).dispatch_event("keydown", {"key": "Enter", **init})
    expect(box(page)).to_have_value("日本")
    say(page, markup)
    shows(page, "end", "#blocks")
    shows(page, "<Button data-post", ".t-output")
    shows(page, markup, "#sessions")
    for _ in ("as streamed", "as loaded"):
        assert page.locator("#blocks, #sessions, #heading").locator("img, script, button").count() == 0
        assert page.locator(".t-prose a:not([href^=http])").count() == 0
        page.reload()
        shows(page, markup, ".t-prose")
    say(page, "/cos")
    shows(page, "/cost", "[role=option][aria-selected=true]")
    say(page, "/cost")
    shows(page, "200 tokens in", "#output")


def test_earlier_steps_load_in_order_and_leave_the_reader_in_place(visit, site, home):
    save(long_session(90), home)
    page = visit("profile=minimal")
    page.goto(f"{site.url}/s/long")
    expect(page.locator("#step-90")).to_be_in_viewport()
    while not page.locator("#step-1").count():
        top = page.evaluate("(log.scrollTop = 0, document.querySelector('[data-step]').dataset.step)")
        if top != "1":
            expect(page.locator(f"#step-{int(top) - 1}")).to_be_attached()
            expect(page.locator(f"#step-{top}")).to_be_in_viewport()
    steps = page.locator("[data-step]").evaluate_all("all => all.map(step => +step.dataset.step)")
    assert steps == [*range(1, 91)]


def test_switching_a_tool_changes_the_request_and_the_command_line(visit, server):
    page = visit("profile=minimal")
    click(page, "Composition", "link")
    shows(page, "str_replace_editor", "#outline")
    page.get_by_role("switch", name="editor").uncheck()
    shows(page, "'~tools.editor'", "#command")
    page.get_by_role("switch", name="environment").check()
    shows(page, "prompt.sections.environment=true", "#command")
    expect(page.locator("#outline")).not_to_contain_text("str_replace_editor")
    size = int(page.locator(".size b").inner_text().replace(",", ""))
    click(page, "Start a session")
    expect(page.get_by_label("Overrides")).to_have_value(re.compile("editor"))
    server.script("ok")
    say(page, "(your task)")
    ends(page)
    assert len(server.requests[0].body) == size


def test_other_processes_sessions_are_followed_and_a_report_opens(visit, server, minimal, cli, tmp_path):
    gate = threading.Event()
    server.script(bash("echo first"), lambda _: gate.wait(30) and "From afar.")
    terminal = threading.Thread(target=dshconf.run, args=["started elsewhere", *minimal])
    page = visit()
    terminal.start()
    page.get_by_role("link", name="started elsewhere").click()
    shows(page, "in another process", "#heading")
    expect(box(page)).to_be_hidden()
    gate.set()
    shows(page, "From afar.")
    terminal.join()
    expect(box(page)).to_be_visible()

    server.fallback = obey
    add_task(tmp_path / "suite", "touching")
    assert cli(*minimal, f"suite={tmp_path / 'suite'}", f"out={tmp_path / 'ablation'}").returncode == 0
    click(page, "Sweeps", "link")
    page.get_by_label("Add a sweep").fill(str(tmp_path / "ablation"))
    click(page, "Add")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("touching")
    report = page.frame_locator("iframe")
    report.locator(".grid button").click()
    expect(page).to_have_url(re.compile(r"#read\?task=touching&variant=default&trial=1$"))
    page.reload()
    expect(report.locator("dialog")).to_contain_text("touch done")
    page.locator("[data-theme-switch]").click()
    expect(report.locator("body")).to_have_css("background-color", "rgb(20, 22, 25)")
    with page.expect_download() as download:
        click(page, "Download", "link")
    assert download.value.path().read_bytes() == (tmp_path / "ablation/report.html").read_bytes()
    click(page, "Sessions", "tab")
    page.get_by_role("link", name="touching").click()
    shows(page, "touch done")
    click(page.locator(".bar"), "Composition", "link")
    shows(page, "str_replace_editor", "#outline")
    page.go_back()
    click(page, "Fork it")
    page.get_by_label("Message, if any").fill("once more")
    click(page, "Fork")
    shows(page, "fork of", "#heading")
    ends(page)


def test_the_opened_file_admits_and_a_plan_and_a_command_can_ask(visit, site, server, workspace, home, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    page = visit("browser=true")
    page.context.clear_cookies()
    page.goto(wait_for(lambda: next(home.glob("open-*.html"), None)).as_uri())
    server.script(call("exit_plan_mode", plan="## Steps\n\nMake **it**."), bash("touch made"), "Made.")
    say(page, "/plan")
    shows(page, "plan mode", "#meters")
    box(page).evaluate(
        """(box, data) => {
          const clipboardData = new DataTransfer();
          clipboardData.items.add(new File([Uint8Array.from(data)], "a.png", { type: "image/png" }));
          box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        list(base64.b64decode(PIXEL)),
    )
    expect(page.get_by_label("Remove this image")).to_be_visible()
    say(page, "go")
    shows(page, "it", "#asks strong")
    click(page, "Approve")
    ends(page)
    assert PIXEL.encode() in server.requests[0].body
    say(page, "/rewind")
    shows(page, "made", "#asks")
    page.reload()
    expect(page.locator("#asks .verdicts button")).to_have_text(["Allow once", "Deny"])
    click(page, "Allow once")
    wait_for(lambda: not (workspace / "made").exists())
