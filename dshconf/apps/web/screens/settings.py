"""Models: their keys, the user's own providers, and the default."""

from __future__ import annotations

import asyncio
import os
from typing import Annotated, Any
from urllib.parse import urlencode

import attrs
import msgspec

from dshconf.apps.connection import check_connection
from dshconf.apps.web import saved
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.config import Config
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, store_key, stored_keys


class Option(msgspec.Struct):
    """A request about one model option, with the key that was typed for it."""

    option: str = ""
    key: str = ""


class NewProvider(msgspec.Struct):
    """The form that adds a provider."""

    option: str
    protocol: str
    url: str
    model: str
    window: Annotated[int, msgspec.Meta(gt=0)]
    key: str = ""
    default: bool = False


@attrs.frozen
class Provider:
    """The card of one model option."""

    option: str
    state: str
    name: str = ""
    url: str = ""
    variable: str = ""
    is_default: bool = False
    error: str = ""


async def page(manager: SessionManager, given: Option) -> str:
    providers, default = [], saved.default_model(manager.composer)
    for option in options(manager)["model"]:
        providers.append(_provider(manager, option, default))
        await asyncio.sleep(0.001)  # composing takes a while, and replies may be streaming
    providers.sort(key=lambda provider: not provider.is_default)
    return draw("settings.page", providers, saved.PROTOCOLS, str(home()), given.option)


def _config(manager: SessionManager, option: str, default: str = "") -> Config:
    """What a session gets when it picks that model. The one in use is tuned by the home patch and the launch."""
    usual = Choices().for_new_session(manager)
    picked = [override.removeprefix("model=") for override in usual if override.startswith("model=")]
    in_use = picked[-1] if picked else default or saved.default_model(manager.composer)
    return manager.composer.compose(usual if option == in_use else Choices(model=option).for_new_session(manager))


def _provider(manager: SessionManager, option: str, default: str) -> Provider:
    try:
        row = _config(manager, option, default)["model"]
    except ConfigError as error:
        return Provider(option, "broken", error=str(error))
    if not (variable := row.get("key_env") or ""):
        state = "needs no key"
    elif os.environ.get(variable):
        state = "key in environment"
    else:
        state = "key saved" if stored_keys().get(variable) else "no key"
    return Provider(option, state, row.get("name", ""), row.get("base_url", ""), variable, option == default)


async def save_key(manager: SessionManager, given: Option) -> dict[str, Any]:
    if not (variable := _config(manager, given.option)["model"].get("key_env")):
        raise ConfigError(f"{given.option} takes no key")
    if not (key := _checked(given.key)):
        raise ConfigError("the key is empty")
    store_key(variable, key)
    return _saved(given.option, "The key is saved.")


async def save_provider(manager: SessionManager, new: NewProvider) -> dict[str, Any]:
    url, model = new.url.strip(), new.model.strip()
    saved.save_provider(manager.composer, new.option, new.protocol, url, model, new.window, _checked(new.key))
    if new.default:
        try:
            saved.save_default(manager.composer, new.option)
        except ConfigError as error:
            return _saved(new.option, f"Saved, but not as the default: {error}")
    return _saved(new.option, f"Saved. In a terminal it is model={new.option}.")


async def save_default(manager: SessionManager, given: Option) -> dict[str, Any]:
    saved.save_default(manager.composer, given.option)
    return _saved(given.option, f"New sessions use {given.option}.")


async def test(manager: SessionManager, given: Option) -> str:
    checks = await check_connection(_config(manager, given.option), manager.composer)
    return draw("settings.tested", next((check for check in checks if check.status != "ok"), checks[-1]))


def _checked(key: str) -> str:
    if not ((key := key.strip()).isascii() and key.isprintable()):
        raise ConfigError("the key holds a character that no key has; copy it again")
    return key


def _saved(option: str, notice: str) -> dict[str, Any]:
    return {"go": f"/settings?{urlencode({'option': option})}", "notice": notice}
