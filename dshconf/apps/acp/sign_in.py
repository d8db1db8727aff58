"""Signing in from an editor: the protocol's error for it, and the prompt that stores a key."""

from __future__ import annotations

import getpass

from dshconf.session.config import Config
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import store_key

METHOD = "api-key"
LOGIN = "login=true"


class SignInNeeded(Failure):
    """The provider's key is missing, or was refused."""


def advice(variable: str | None) -> str:
    return f"Set {variable or 'model.key_env'} for the agent, or store the key by running its command with {LOGIN}."


def log_in(config: Config) -> int:
    """Ask on the terminal for the key of the config's model, and store it."""
    model = config["model"]
    if not (variable := model.get("key_env")):
        raise ConfigError("this model needs no key")
    try:
        key = getpass.getpass(f"Paste your key for {model.get('base_url')} ({variable}): ").strip()
    except EOFError:
        key = ""
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise ConfigError("that is not a key: a key is one word of ASCII")
    store_key(variable, key)
    print("The key is stored, and only your account can read it.")
    return 0
