"""Forking, renaming, finding and deleting sessions, and their changes."""

import re

from pages import click, confirm, ends, menu, say, shows
from playwright.sync_api import expect
from scripted import bash

from dshconf.session import store


def test_a_fork_runs_as_shown_and_a_refusal_leaves_nothing(visit, server, workspace):
    server.script(bash('echo "low  tide" > a'), "Wrote it.", "Forked.", "Again.")
    page, copy = visit("model.name=old"), workspace.with_name("project-fork1")
    say(page, "write")
    ends(page)
    parent = page.url
    menu(page, "Model and permissions…")
    page.get_by_label("Permissions").last.select_option("read-only")
    page.get_by_label("Overrides").fill("model.name=new")
    confirm(page, "Apply")
    shows(page, "new · read-only", "#meters")

    page.goto(f"{parent}/trajectory#step-1")
    click(page, "Fork from here")
    expect(page.locator("dialog option:checked")).to_have_text(["unchanged", "old", "workspace-write"])
    shows(page, "Not copied", "#dialog")
    page.get_by_label("Overrides").fill("model.key_env=NO_SUCH_KEY")
    confirm(page, "Fork")
    shows(page, "has no key", "#dialog")
    page.get_by_label("Overrides").fill("")
    page.get_by_label("Message, if any").fill("/nope")
    confirm(page, "Fork")
    shows(page, "unknown command", "#dialog")
    assert not copy.exists() and len(list(store.entries())) == 1
    page.get_by_label("Message, if any").fill("another way")
    confirm(page, "Fork")
    shows(page, "Forked.")
    shows(page, "another way", "#sessions")
    assert server.requests[-1].json["model"] == "old" and (copy / "a").exists()

    page.goto(parent)
    menu(page, "Fork…")
    expect(page.locator("dialog option:checked")).to_have_text(["unchanged", "new", "read-only"])
    confirm(page, "Fork")
    shows(page, "fork of", "#heading")
    shows(page, "new · read-only", "#meters")
    shows(page, "step 2 ·", "#sessions")

    menu(page, "Rename…")
    expect(page.get_by_label("Title")).to_be_focused()
    page.keyboard.type("Tides <b>")
    page.keyboard.press("Enter")
    for where in ("#heading h1", "#sessions"):
        shows(page, "Tides <b>", where)
    assert store.describe(path := store.find(page.url.rpartition("/")[2])).title == "Tides <b>"
    (other := page.context.new_page()).goto(page.url)
    shows(other, "Wrote it.")
    menu(page, "Delete…")
    confirm(page, "Delete")
    shows(page, "is deleted", "#toast")
    shows(other, "there is no session", "#screen")
    assert not list(path.parent.glob(f"{path.stem}*"))

    click(page, "Search", "link")
    for query, count, found in (("forked ANOTHER", 1, "another way"), ('echo "low  tide"', 2, '"low tide" > a')):
        page.get_by_label("Search sessions").fill(query)
        page.keyboard.press("Enter")
        expect(page.locator(".excerpt")).to_have_text([re.compile(found)] * count)


def test_changes_follow_the_agent_and_one_file_is_reverted(visit, site, server, workspace):
    (workspace / "old.txt").write_text("low\n")
    many = "mkdir many; for n in $(seq 400); do echo $n > many/$n; done"
    server.script(bash("echo high > old.txt; echo '<i>x' > 'a & b'"), "Done.", bash(many), "Many.")
    page = visit()
    say(page, "go")
    ends(page)
    (workspace / "mine").write_text("the user's\n")
    session = page.url
    click(page, "Changes", "link")
    shows(page, "2 files changed +2 \N{MINUS SIGN}1", "#files")
    shows(page, "+<i>x", "#files")
    click(page, "Revert a & b")
    confirm(page, "Revert")
    shows(page, "1 file changed", "#files")
    assert {path.name for path in workspace.iterdir()} == {"mine", "old.txt"}

    menu(page, "Stop and hand over to a terminal")
    (workspace / "old.txt").write_text("higher\n")
    click(page, "Revert old.txt")
    confirm(page, "Undo it too")
    confirm(page, "Revert")
    shows(page, "No change", "#files")
    assert (workspace / "old.txt").read_text() == "low\n"

    (other := page.context.new_page()).goto(session)
    say(other, "more")
    shows(page, "400 files changed", "#files")
    ends(page)
    menu(page, "Rewind the last turn…")
    expect(page.get_by_text("401 to delete")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Rewind", exact=True)).to_be_in_viewport()
