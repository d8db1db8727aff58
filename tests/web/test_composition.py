"""The composition screen acts on what it shows."""

from pages import click, shows
from playwright.sync_api import expect


def test_switches_and_overrides_hold_until_they_start_one_session(visit):
    page = visit()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    click(page, "Composition", "link")
    page.get_by_role("switch", name="grep").uncheck()
    shows(page, "~tools.grep", "#command")
    page.get_by_label("Profile").select_option("minimal")
    shows(page, "profile=minimal", "#command")
    expect(page.get_by_role("switch", name="grep")).not_to_be_checked()

    page.get_by_role("switch", name="web_search").check()
    expect(page.get_by_role("button", name="Add the bundle brave")).to_be_in_viewport()
    click(page, "Add the bundle brave")
    shows(page, "web_search", "#outline")
    page.get_by_label("Overrides").fill("")
    page.keyboard.press("Enter")
    click(page, "Switch web_search back")
    page.get_by_role("switch", name="editor").uncheck()
    page.get_by_label("Overrides").fill("nope=1")
    click(page, "Start a session")
    shows(page, "unknown key nope", "form > .problem")
    page.get_by_label("Overrides").clear()
    page.keyboard.type("limits.steps=7")
    click(page, "Copy")
    shows(page, "Copied", "#toast")
    assert "limits.steps=7" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_label("Overrides").fill("permissions=read-only")
    click(page, "Start a session")
    expect(page.get_by_label("Overrides")).to_have_value("permissions=read-only '~tools.editor'")
    expect(page.locator(".start [name=permissions] option:checked")).to_have_text("read-only")
    page.go_back()
    expect(page.get_by_role("switch", name="editor")).not_to_be_checked()
    click(page, "New session", "link")
    expect(page.locator(".start [name=overrides]")).to_have_value("")


def test_warnings_of_a_preview_and_of_an_agent_that_fails_to_open_reach_the_page(site, workspace, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    (skill := workspace / ".agents/skills/broken").mkdir(parents=True)
    (skill / "SKILL.md").write_bytes(b"\xff")
    (workspace / "noisy.py").write_text(
        "from dshconf.plugins.notices import warn\n"
        "from dshconf.util.errors import Failure\n"
        "class Row:\n"
        "    def mount(self, ctx):\n"
        "        warn(ctx, 'the tide is out')\n"
        "        raise Failure('aground')\n"
    )
    client = site.start().client()
    assert "cannot be read; save it as UTF-8" in client.post("/api/composition", json={}).text
    opening = {"text": "go", "overrides": "+plugins.noisy._target_=noisy.Row"}
    assert client.post("/api/sessions", json=opening).json()["error"].endswith("aground\nWarning: the tide is out")
