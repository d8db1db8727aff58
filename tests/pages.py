"""What a user does and sees in a page."""

from playwright.sync_api import expect

ASKING = ["+bundle=[rules]", "plugins.rules.ask=[{command:touch}]"]
PHONE = {"width": 390, "height": 760}


def box(page):
    return page.get_by_label("Message", exact=True)


def say(page, text, key="Enter"):
    box(page).fill(text)
    box(page).press(key)


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def menu(page, name):
    click(page, "Session menu")
    click(page, name)


def confirm(page, name):
    click(page.get_by_role("dialog"), name)


def shows(page, text, where="#log"):
    expect(page.locator(where)).to_contain_text(text)


def ends(page, status="completed"):
    expect(page.locator("#heading .state")).to_have_attribute("data-state", status)


def add_provider(page, name, url, model, key):
    for label, value in {"Name": name, "Base URL": url, "Model name": model, "API key, if it needs one": key}.items():
        page.get_by_label(label, exact=True).fill(value)
    click(page, "Save provider")
