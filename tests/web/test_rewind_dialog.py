from playwright.sync_api import expect
from scripted import bash


def test_the_user_chooses_a_conflict_and_returns_to_a_saved_state(visit, server, workspace):
    def click(name):
        page.get_by_role("button", name=name).last.click()

    def rewind(count):
        dialog.get_by_role("button", name="Rewind", exact=True).click()
        expect(page.locator("#toast")).to_contain_text(f"Paths rewound: {count}")

    server.script(bash("echo agent | tee both ours"), "Wrote.")
    page = visit("+bundle=[checkpoints]")
    dialog = page.get_by_role("dialog")
    page.get_by_label("Message", exact=True).fill("write")
    page.get_by_label("Message", exact=True).press("Enter")
    expect(page.get_by_text("Wrote.").first).to_be_visible()
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    for name in ("both", "notes"):
        (workspace / name).write_text("<b>user</b>\n")
    click("Session menu"), click("Rewind the last turn")
    expect(dialog).to_contain_text("-<b>user</b>")
    click("Undo it too")
    expect(dialog).to_contain_text("delete  both")
    rewind(2)
    assert [path.name for path in workspace.iterdir()] == ["notes"]
    click("Session menu"), click("Saved states"), click("saved-1")
    expect(dialog).to_contain_text("create  both")
    dialog.get_by_role("button", name="Rewind", exact=True).click()
    expect(dialog).to_be_hidden()
    click("Session menu"), click("Rewind the last turn"), click("Undo everyone's changes")
    expect(dialog).to_contain_text("exactly")
    rewind(3)
    assert not any(workspace.iterdir())
