"""Providers, keys and the default model."""

import pytest
from pages import add_provider, click, confirm, ends, say, shows
from playwright.sync_api import expect
from scripted import ModelServer
from support import KEY

from dshconf.apps.web import saved
from dshconf.compose.composer import HydraComposer
from dshconf.compose.default_model import default_model, save_default
from dshconf.util.home import private_folder, stored_keys

OWN_KEY = "made-up-key-for-the-second-server"


def test_a_provider_is_added_edited_and_removed_beside_the_launchs_model(visit, server, home, monkeypatch):
    monkeypatch.setenv("LAUNCH_KEY", KEY)
    page = visit("profile=minimal", "model=openai", "model.key_env=LAUNCH_KEY")
    card = page.locator("#provider-mine")
    click(page, "Settings", "link")
    shows(page, "command line picks it", "#provider-openai")
    shows(page, server.url, "#provider-openai")
    with ModelServer() as second:
        add_provider(page, "mine", second.url, "one", OWN_KEY)
        shows(card, "default", ".chip.accent")
        click(card, "Edit…")
        page.get_by_role("dialog").get_by_label("Model name").fill("two")
        confirm(page, "Save")
        shows(card, f"two · {second.url}", "summary")
        second.script("Hello.")
        click(page, "New session", "link")
        say(page, "go")
        ends(page)
        (sent,) = second.requests
        assert (sent.json["model"], sent.headers["authorization"]) == ("two", f"Bearer {OWN_KEY}")

        click(page, "Settings", "link")
        page.get_by_label("Base URL").fill("http://127.0.0.1:9/half-typed")
        click(card, "Remove key…")
        confirm(page, "Remove")
        shows(card, "no key", "summary")
        expect(page.locator("#new-url")).to_have_value("http://127.0.0.1:9/half-typed")
        click(card, "Test connection")
        shows(card, "no key yet", "[role=status]")
        card.get_by_label("API key").fill("typed-only")
        click(card, "Test connection")
        shows(card, "Reached.", "[role=status]")
        assert not any(stored_keys().values())
    click(card, "Remove provider…")
    confirm(page, "Remove")
    expect(card).to_have_count(0)
    assert not server.requests and "mine" not in (home / "patch.yaml").read_text()


def provide(url, key=""):
    saved.save_provider(HydraComposer(), "mine", "_chat", url, "m", 1000, key)
    return HydraComposer().compose(["model=mine"])["model"]["key_env"]


def test_a_key_stays_with_its_server_and_its_variable_is_never_used_again():
    first = provide("http://127.0.0.1:9/v1", OWN_KEY)
    assert provide("http://127.0.0.1:9/v2") == first and provide("http://127.0.0.1:10/v1") is None
    saved.remove_provider(HydraComposer(), "mine")
    assert stored_keys() == {first: ""} and provide("http://127.0.0.1:10/v1", OWN_KEY) != first


@pytest.mark.parametrize(
    "text", ["defaults:\n  - override /model: openai\n", "defaults: [{override /model: openai}]\n"]
)
def test_the_default_is_changed_in_a_defaults_list(text):
    (path := private_folder() / "patch.yaml").write_text(text)
    assert default_model(HydraComposer()) == "openai"
    save_default(HydraComposer(), "ollama")
    assert path.read_text() == text.replace("openai", '"ollama"')
