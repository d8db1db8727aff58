"""Models: their keys, the user's own providers, and the default."""

from __future__ import annotations

import asyncio
import os
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import attrs
import msgspec

from dshconf.apps.connection import check_connection
from dshconf.apps.web import saved
from dshconf.apps.web.choices import Choices, options, picked_model
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.compose.default_model import default_model
from dshconf.compose.default_model import save_default as pick_default
from dshconf.session.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, store_key, stored_keys, trying_key


class Option(msgspec.Struct):
    """A request about one model option, with the key that was typed for it."""

    option: str = ""
    key: str = ""


class NewProvider(msgspec.Struct):
    """The form that adds or edits a provider."""

    option: str
    protocol: str
    url: str
    model: str
    window: Annotated[int, msgspec.Meta(gt=0)]
    key: str = ""
    default: bool = False


class Removal(Option):
    """A request to remove a provider, or only its key."""

    what: Literal["key", "provider"] = "key"


@attrs.frozen
class Provider:
    """The card of one model option."""

    option: str
    state: str
    name: str = ""
    url: str = ""
    variable: str = ""
    has_saved_key: bool = False
    is_own: bool = False  # the page saved it, and may edit it
    error: str = ""


async def page(manager: SessionManager, given: Option) -> str:
    providers, in_use = [], default_model(manager.composer, usual := Choices().for_new_session(manager))
    for option in sorted(options(manager)["model"], key=lambda option: option != in_use):
        providers.append(_provider(manager, option, usual if option == in_use else None))
        await asyncio.sleep(0.001)  # composing takes a while, and replies may be streaming
    default = default_model(manager.composer)
    return draw("settings.page", providers, saved.PROTOCOLS, str(home()), given.option, in_use, default)


def _in_use(manager: SessionManager) -> str:
    """The option that a new session gets."""
    return default_model(manager.composer, Choices().for_new_session(manager))


def _config(manager: SessionManager, option: str) -> Config:
    """What a session gets when it picks that model. The one in use is tuned by the home patch and the launch."""
    picked = "" if option == _in_use(manager) else option
    return manager.composer.compose(Choices(model=picked).for_new_session(manager))


def _provider(manager: SessionManager, option: str, overrides: list[str] | None) -> Provider:
    """The option in use comes with the overrides of a new session, which may tune it."""
    is_own = bool(saved.own_provider(option))
    try:
        row = picked_model(manager, option) if overrides is None else manager.composer.compose(overrides)["model"]
    except ConfigError as error:
        return Provider(option, "broken", is_own=is_own, error=str(error))
    is_saved = bool(stored_keys().get(variable := row.get("key_env") or ""))
    if not variable:
        state = "needs no key"
    elif os.environ.get(variable):
        state = "key in environment"
    else:
        state = "key saved" if is_saved else "no key"
    return Provider(option, state, row.get("name", ""), row.get("base_url", ""), variable, is_saved, is_own)


async def save_key(manager: SessionManager, given: Option) -> dict[str, Any]:
    if not (variable := _config(manager, given.option)["model"].get("key_env")):
        raise ConfigError(f"{given.option} takes no key")
    if not (key := _checked(given.key)):
        raise ConfigError("the key is empty")
    store_key(variable, key)
    return _saved(given.option, "The key is saved.")


async def provider_form(manager: SessionManager, given: Option) -> str:
    if not (own := saved.own_provider(given.option)):
        raise ConfigError(f"{given.option} is built in or written by hand, so the page does not edit it")
    row = manager.composer.compose([f"model={given.option}"])["model"]
    return draw("settings.edit", given.option, own["defaults"][0], row, saved.PROTOCOLS)


async def save_provider(manager: SessionManager, new: NewProvider) -> dict[str, Any]:
    fields = new.option, new.protocol, new.url.strip(), new.model.strip(), new.window, _checked(new.key)
    is_key_left = saved.save_provider(manager.composer, *fields)
    notice = f"Saved. In a terminal it is model={new.option}."
    notice += " Its key was for another server, so it now has none." * is_key_left
    if new.default:
        try:
            _make_default(manager, new.option)
        except ConfigError as error:
            notice += f" It is not the default: {error}"
    return _saved(new.option, notice)


async def save_default(manager: SessionManager, given: Option) -> dict[str, Any]:
    _make_default(manager, given.option)
    return _saved(given.option, f"New sessions use {given.option}.")


def _make_default(manager: SessionManager, option: str) -> None:
    pick_default(manager.composer, option)
    manager.has_new_default = True


async def remove_form(manager: SessionManager, given: Removal) -> str:
    return draw("settings.remove", given)


async def remove(manager: SessionManager, given: Removal) -> dict[str, Any]:
    if given.what == "key":
        saved.remove_key(_config(manager, given.option)["model"].get("key_env") or "")
        return _saved(given.option, "The saved key is removed.")
    if f"model={given.option}" in manager.launch.config.args and _in_use(manager) == given.option:
        raise ConfigError(f"the server was started with model={given.option}; make another the default first")
    saved.remove_provider(manager.composer, given.option)
    return _saved("", f"{given.option} is removed.")


async def test(manager: SessionManager, given: Option) -> str:
    config, key = _config(manager, given.option), _checked(given.key)
    with trying_key(config["model"].get("key_env") or "", key):
        checks = await check_connection(config, manager.composer)
    check = next((check for check in checks if check.status != "ok"), checks[-1])
    return draw("settings.tested", check, bool(key))


def _checked(key: str) -> str:
    if not ((key := key.strip()).isascii() and key.isprintable()):
        raise ConfigError("the key holds a character that no key has; copy it again")
    return key


def _saved(option: str, notice: str) -> dict[str, Any]:
    return {"go": f"/settings?{urlencode({'option': option})}", "notice": notice}
