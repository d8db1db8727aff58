"""The conversation, one step off the plain path."""

import base64
import io
import os
import re
import threading
from urllib.parse import urlsplit

from pages import PHONE, box, click, ends, menu, say, shows
from PIL import Image
from playwright.sync_api import expect
from scripted import HANG, Raw, Reply, bash, call, chunk, editor
from suites import messages
from support import wait_for
from transcripts import PIXEL

from dshconf.apps.web import receipts
from dshconf.session import store


def test_a_question_keeps_its_text_and_takes_an_answer_from_the_message_box(visit, server):
    gate = threading.Event()

    def reply(request):
        task = messages(request, "user")[-1].split()[0]
        if messages(request, "tool"):
            return f"Got {messages(request, 'tool')[-1]}"
        if task == "go":
            return Reply(calls=[("subagent", {"task": "first"}), ("subagent", {"task": "second"})])
        gate.wait(30 * (task == "second"))
        return call("ask_user", question=f"The {task}?")

    server.fallback = reply
    page = visit()
    say(page, "go")
    page.get_by_label("Your answer").press_sequentially("gree")
    gate.set()
    shows(page, "The second?", "#asks")
    page.keyboard.type("n")  # the shortcut for a new session
    expect(page.get_by_label("Your answer").first).to_have_value("green")
    page.reload()
    expect(page.get_by_label("Your answer").first).to_have_value("green")
    page.get_by_label("Your answer").first.press("Enter")
    expect(page.locator(".ask")).to_have_count(1)
    expect(box(page)).to_have_attribute("placeholder", "Your answer")
    say(page, "/login is blue")
    ends(page)
    first, second = messages(server.requests[-1], "tool")
    assert "green" in first and "/login is blue" in second
    expect(page.locator(".t-note", has_text="spend")).to_have_text(re.compile("in 4 requests"))
    for kind in ("Markdown", "HTML"):
        with page.expect_download() as download:
            menu(page, f"Export as {kind}")
        assert "The second?" in download.value.path().read_text()


def test_stop_compact_a_lost_response_and_hand_over(visit, site, server):
    server.script(Raw([chunk({"content": "Half of"}), HANG]), "the rest.", "Once.", "A summary.")
    page = visit()
    page.get_by_label("Project folder").fill(" ")
    say(page, "/login returns 500")
    shows(page, "choose the project folder", ".problem")
    page.get_by_label("Project folder").fill(str(site.workspace))
    box(page).press("Enter")
    shows(page, "Half of")
    click(page, "Stop")
    click(page, "Continue")
    shows(page, "the rest.")
    ends(page)
    assert "/login returns 500" in messages(server.requests[0], "user")

    page.route("**/send", lambda route: (route.fetch(), route.abort()))
    say(page, "only once " * 500)
    shows(page, "cannot be reached", ".dock .problem")
    page.unroute("**/send")
    shows(page, "Once.")
    ends(page)
    site.stop()
    page.goto(site.start().link.replace("/?", f"{urlsplit(page.url).path}?"))
    expect(box(page)).to_have_value("only once " * 500)
    with page.expect_response("**/send"):
        box(page).press("Enter")
    say(page, "/compact")
    shows(page, "a summary replaced")
    assert len(server.requests) == 4
    expect(page.locator(".t-user")).to_have_count(2)
    expect(page.get_by_role("button", name="Continue")).to_be_hidden()

    box(page).fill("/")
    shows(page, "/rewind", ".commands")
    offered = page.locator("[data-command]").all_text_contents()
    box(page).clear()
    menu(page, "Stop and hand over to a terminal")
    shows(page, "dshconf resume=", "#waiting")
    page.reload()
    box(page).fill("/")
    expect(page.locator("[data-command]")).to_have_text(offered)
    assert not store.describe(store.find("last")).running
    with store.find("last").open() as log:
        store.lock(log.fileno(), store.find("last"))
        menu(page, "Stop and hand over to a terminal")
        shows(page, "Another process runs", "#toast")
    click(page, "Trajectory", "link")
    shows(page, "a summary replaced", "#rows")


def test_attachments_are_kept_or_explained_and_warnings_reach_the_page(visit, server):
    Image.frombytes("RGB", (1500, 1500), os.urandom(3 * 1500**2)).save(large := io.BytesIO(), "png", compress_level=0)
    page = visit("profile=minimal", "model.images=false", "tools.grep.name=search")

    def attach(name, kind, data):
        page.get_by_label("Images", exact=True).set_input_files({"name": name, "mimeType": kind, "buffer": data})

    attach("a.pdf", "application/pdf", b"%PDF")
    shows(page, "Not attached: a.pdf", ".problem")
    attach("a.png", "image/png", large.getvalue())
    wait_for(lambda: page.evaluate("localStorage.getItem('draft:new:images')"))
    page.reload()
    click(page, "Remove this image")
    attach("a.png", "image/png", base64.b64decode(PIXEL))
    expect(page.get_by_label("Remove this image")).to_be_visible()
    server.script("Seen.")
    say(page, "")
    shows(page, "cannot read images", "#waiting")
    shows(page, "a tool that is off", "#waiting")
    shows(page, "Image", "#sessions")
    ends(page)
    for left in (1, 0):
        page.get_by_label("Dismiss the warning").first.click()
        expect(page.locator(".notice")).to_have_count(left)
    say(page, "/fork")
    shows(page, "works in a copy", "#waiting")


def test_a_long_approval_shows_its_diff_and_its_buttons_on_a_phone(visit, server, workspace):
    server.script(Reply(calls=[("job", {"action": "start", "command": "sleep 600"})] * 8))
    server.script(editor("create", "long.txt", file_text="".join(f"line {n}\n" for n in range(200))), "Made.")
    page = visit("+bundle=[rules]", "plugins.rules.ask=[{tool:editor}]")
    page.set_viewport_size(PHONE)
    say(page, "go")
    shows(page, "+line 0", "#asks .t-diff")
    for name in ("Allow once", "Deny"):
        expect(button := page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        assert button.bounding_box()["height"] >= 44
    click(page, "Allow once")
    wait_for((workspace / "long.txt").exists)


def test_the_response_to_a_message_closes_no_dialog(visit, server):
    server.script("Hello.")
    page, held = visit("profile=minimal"), []
    say(page, "go")
    ends(page)
    page.route("**/send", lambda route: held.append(route))
    say(page, "/nothing")
    menu(page, "Rename…")
    page.get_by_label("Title").fill("half-typed")
    held[0].fulfill(json={"output": "late"})
    shows(page, "late", "#output")
    expect(page.get_by_label("Title")).to_have_value("half-typed")


def test_a_subagent_leads_to_the_card_that_waits(visit, server):
    server.script(call("subagent", task="make it"), bash("touch made"))
    page = visit("+bundle=[rules]", "plugins.rules.ask=[{command:touch}]")
    say(page, "go")
    shows(page, "needs you", "#waiting")
    click(page, "make it", "link")
    click(page, "Answer it in the parent session", "link")
    expect(page.get_by_role("button", name="Allow once")).to_be_visible()
    click(page, "Stop")
    ends(page, "interrupted")
    expect(page.get_by_role("link", name="Open its transcript")).to_be_attached()
    for kind in ("Markdown", "HTML", "ATIF"):
        with page.expect_download() as download:
            menu(page, f"Export as {kind}")
        assert "call_2_0" in (text := download.value.path().read_text()) or "**Call** `bash` `touch made`" in text


def test_what_is_resent_across_a_restart_happens_once_and_a_command_needs_no_answer(site, server):
    server.script("Done.")
    site.words.append("profile=minimal")

    def post(path, id="", **body):
        return client.post(f"/api{path}", json=body, headers={"x-once": id}).json()

    client = site.start().client()
    session = post("/sessions", "one", text="go")["go"]
    wait_for(lambda: 'data-state="completed"' in client.get(f"/api/screen{session}").text)
    new = post(f"{session}/send", "two", text="/new")["go"]
    assert "error" in post(f"{session}/send", "refused", text="/help-me")
    receipts.note("cut", receipts.Receipt(session.removeprefix("/s/"), 1000))  # as a kill during a command leaves it
    site.stop()
    client = site.start().client()
    assert post("/sessions", "one", text="go") == {"go": session} and len(server.requests) == 1
    assert post(f"{session}/send", "two", text="/new")["go"] == new
    assert "stopped during" not in post(f"{session}/send", "refused", text="/help-me")["error"]
    assert "stopped during" in post(f"{session}/send", "cut", text="/help")["error"]
    assert "/new" in post(f"{session}/send", "cut", text="/help")["output"]

    fork = post(f"{session}/fork", step=1)["go"]
    for each in (session, fork):
        assert "hi" in post(f"{each}/send", text="!echo hi")["output"]
        assert ">Continue<" not in client.get(f"/api/screen{each}").text
