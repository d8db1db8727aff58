"""The trajectory of a long session, and of a running one."""

import threading

from pages import click, confirm, ends, say, shows
from playwright.sync_api import expect
from scripted import bash
from transcripts import long_session, save


def test_the_keys_step_on_from_any_step(visit, site, home):
    save(long_session(400), home)
    page = visit("profile=minimal")
    page.goto(f"{site.url}/s/long/trajectory#step-7")
    shows(page, "Step 7 of 400", "#inspector")
    page.keyboard.press("j")
    shows(page, "Step 8 of 400", "#inspector")
    expect(page.locator("#rows [aria-current]")).to_be_in_viewport()
    page.get_by_label("Search this session").fill("**224**")
    expect(page.locator("#rows a")).to_have_count(1)
    page.locator("#rows a").click()
    shows(page, "Step 224 of", "#inspector")
    page.get_by_label("Search this session").fill("")
    page.locator("#inspector h2.grow").click()
    for key in "jjjk":
        page.keyboard.press(key)
    shows(page, "Step 226 of", "#inspector")


def test_it_follows_searches_what_is_shown_and_opens_a_long_request_at_its_start(visit, server):
    gate = threading.Event()
    server.script(lambda _: gate.wait(30) and bash("(exit $((0+1)))"), bash("echo 1"), "Done.")
    page = visit("profile=minimal")
    say(page, "opening " + "word " * 50_000 + "closing")
    shows(page, "Step 1")
    click(page, "request", "link")
    shows(page, "waiting for the model", "#rows")
    shows(page, "opening", "#whole")
    expect(page.locator("#whole")).not_to_contain_text("closing")
    page.get_by_role("button", name="Show more").click()
    shows(page, "closing", "#whole")
    (following := page.context.new_page()).goto(page.url.partition("#")[0])
    shows(following, "Step 1 of 1", "#inspector")
    gate.set()
    shows(following, "Step 3 of 3", "#inspector")
    shows(following, "Done.", "#inspector")
    ends(page)
    shows(page, "Step 1 of 3", "#inspector")
    shows(page, "Done.", "#rows")
    for query, steps in (("exit 1", 1), ("seq", 0), ("ECHO", 1)):
        with page.expect_response(lambda response: "/rows?" in response.url):
            page.get_by_label("Search this session").fill(query)
        expect(page.locator("#rows [href^='#step']")).to_have_count(steps)
    page.goto(page.url.partition("#")[0] + "#step-0")
    click(page, "Fork from here")
    shows(page, "Fork before step 1", "#dialog")
    confirm(page, "Fork")
    expect(page.get_by_role("button", name="Continue")).to_be_visible()
