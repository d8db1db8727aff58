"""A command line that is composed again later, when another provider may be the one in use.

Its address, key variable and headers were given for the provider of that time. They must not meet another's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dshconf.session.config import Composer, Config, escaped

_TAKE_A_VALUE = ("--patch", "--profile", "--config-dir", "--config-name", "--like")
_CHOOSING = ("model", "profile", "--config-dir", "--like", "--no-home-patch", "workspace")  # the provider
_RECIPIENT = ("_target_", "base_url", "key_env", "headers")
_PINNED = ("name", "base_url", "key_env", "key_header")


def extended(composer: Composer, launched: Config, args: Sequence[str], more: Sequence[str]) -> list[str]:
    """`args`, which once gave `launched`, then `more`. If the provider is now another, it gets none of their model."""
    args, picks = list(joined(args)), [arg for arg in joined(more) if _chooses(arg)]
    own = composer.compose([*filter(_chooses, args), *picks])["model"]
    if not any(key_of(pick) == "model" for pick in picks):
        now, then = composer.compose([*args, *picks])["model"], launched["model"]
        if not any(then.get(name) != now.get(name) == own.get(name) for name in _RECIPIENT):
            return [*args, *more]
    args = [arg for arg in args if _chooses(arg) or key_of(arg).partition(".")[0] != "model"]
    patched = composer.compose([*args, *picks])["model"]
    pins = [literal(f"model.{name}", own.get(name)) for name in _PINNED if patched.get(name) != own.get(name)]
    headers = (patched.get("headers") or {}).items()
    pins += [literal(f"model.headers.{name}", None) for name, value in headers if value != own["headers"].get(name)]
    return [*args, *pins, *more]


def literal(key: str, value: str | None) -> str:
    """The override that sets a key to exactly this text."""
    return f"{key}=null" if value is None else "{}='{}'".format(key, escaped(value).replace("'", "\\'"))


def joined(args: Sequence[str]) -> Iterator[str]:
    """Each option with its value as one argument."""
    rest = iter(args)
    for arg in rest:
        whole = f"{arg}={next(rest, '')}" if arg in _TAKE_A_VALUE else arg
        yield whole.removeprefix("--") if whole.startswith("--profile=") else whole


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _chooses(arg: str) -> bool:
    return key_of(arg) in _CHOOSING and not arg.partition("=")[2].startswith("{")
