import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from stored_sweeps import store, tasks
from support import require

from dshconf.experiments import results
from dshconf.experiments.report import finish

KEY = "prompt.sections.environment"


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(offline=True), []
    context.on("weberror", lambda error: faults.append(str(error.error)))
    expect.set_options(timeout=60_000)

    def visit(out, fragment=""):
        finish(out)
        page = context.new_page()
        page.goto((out / "report.html").as_uri() + fragment)
        return page

    yield visit
    context.close()
    assert not faults


def shows_trials(page, *titles):
    starts = [re.compile(f"^{title}( ·|$)") for title in titles]
    expect(page.locator(".pane:not([hidden]) .picker p")).to_have_text(starts, use_inner_text=True)


def test_folds_open_by_mouse_and_keyboard(visit, tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")
    for log in (out / "sessions").iterdir():
        results.replace_file(results.diff_path(out, log.stem), b"diff --git a/x b/x\n+<b>added</b>\n")
    page = visit(out)
    page.locator(".grid button").first.click()
    page.locator("dialog summary", has_text="Verifier").click()
    expect(page.locator("dialog .t-output").first).to_be_visible()
    page.locator("dialog summary", has_text="1 file changed").press("Enter")
    expect(page.get_by_text("+<b>added</b>")).to_be_visible()
    page.locator(".trials button").nth(1).click()
    expect(page.locator(".reading").first).to_contain_text("dshconf show sessions/")


def test_side_by_side_shows_the_other_outcome_under_a_lasting_link(visit, tmp_path):
    task = "a/b & 修复"
    rewards = {"v=0": {task: [0, None]}, "v=1": {task: [0, 0]}, "v=[2]": {task: [0, 1]}}
    page = visit(store(tmp_path, rewards))
    page.locator(".grid button").nth(1).click()
    page.get_by_role("button", name="Side by side").click()
    shows_trials(page, "Trial 1: failed", "Trial 2: passed")
    link = page.evaluate("location.hash")

    grown = {name: {"first": [1, 1]} | rewards.get(name, {}) for name in ("v=new", *rewards)}
    page = visit(store(tmp_path, grown), link)
    shows_trials(page, "Trial 1: failed", "Trial 2: passed")
    expect(page.locator("dialog option:checked")).to_have_text([task, "3. v=1", "4. v=[2]"])
    page = visit(store(tmp_path, {"v=0": tasks(1)}), link)
    expect(page.get_by_role("alert")).to_be_visible()


def test_a_phone_shows_the_verdict_and_whole_words(visit, tmp_path):
    page = visit(store(tmp_path, {f"{KEY}=false": tasks(0, 0), f"{KEY}=true": tasks(1, 1)}))
    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator("#scores .verdict")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    lines_of_each_word = """() => [...document.querySelectorAll(".settings i, #effects code")]
        .flatMap((node) => [...node.childNodes].filter((child) => child.data))
        .map((text) => { const range = new Range(); range.selectNode(text); return range.getClientRects().length })"""
    for width in (360, 760):
        page.set_viewport_size({"width": width, "height": 740})
        assert set(page.evaluate(lines_of_each_word)) == {1}


def test_a_tag_links_to_its_step(visit, tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")
    log = out / "sessions/6e47559dc5a7.jsonl"
    refused = '"call":"call_25_0","is_error":true,"text":"There is no tool named '
    log.write_text(log.read_text().replace('"call":"call_25_0","text":"', refused).replace('"exit_code":0', ""))
    page = visit(out)
    page.locator(".tags tr", has_text="unknown tool").get_by_role("link").click()
    expect(page.locator(".reading .marked")).to_have_attribute("data-step", "2")
    expect(page.locator(".reading .marked")).to_be_in_viewport()
    expect(page.get_by_role("button", name="unknown tool, step 2")).to_be_visible()
    page.reload()
    expect(page.locator(".reading .marked")).to_have_attribute("data-step", "2")
