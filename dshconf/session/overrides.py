"""A command line's overrides as text, for all that reads or extends one without Hydra."""

from __future__ import annotations

from collections.abc import Sequence

from dshconf.session.config import Composer, Config, Tree, escaped

CHOICES = {
    "--cfg": ("job", "hydra", "all"),
    "--info": ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
}
TAKE_A_VALUE = (
    "--patch", "--profile", "--config-dir", "--config-name", "--like", "--package", "--shell-completion", *CHOICES,
)  # fmt: skip
_SHORT = {
    "-c": "--cfg",
    "-p": "--package",
    "-i": "--info",
    "-cn": "--config-name",
    "-cd": "--config-dir",
    "-cp": "--config-dir",
    "--config-path": "--config-dir",
    "-sc": "--shell-completion",
}
_CHOOSING = ("model", "profile", "--config-dir", "--like", "--no-home-patch", "workspace")  # the provider
_RECIPIENT = ("_target_", "base_url", "key_env", "headers")
_PINNED = ("name", "base_url", "key_env", "key_header")


def extended(composer: Composer, launched: Config, args: Sequence[str], more: Sequence[str]) -> list[str]:
    """`args`, which once gave `launched`, then `more`. If the provider is now another, it gets none of their model.

    Their address, key variable and headers were given for the provider of that time, and must not meet another's.
    """
    args, picks = joined(args), [arg for arg in joined(more) if _chooses(arg)]
    own = own_model(composer, [*args, *picks])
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


def own_model(composer: Composer, args: Sequence[str]) -> Tree:
    """The model that a command line picks, without the settings that it gives it."""
    return dict(composer.compose([*filter(_chooses, joined(args))])["model"])


def literal(key: str, value: str | None) -> str:
    """The override that sets a key to exactly this text."""
    return f"{key}=null" if value is None else "{}='{}'".format(key, escaped(value).replace("'", "\\'"))


def spelled_out(args: Sequence[str]) -> list[str]:
    """The same command line with each option that takes a value as one argument, `--long-name=VALUE`."""
    spelled, rest = [], [*reversed(args)]
    while rest:
        key, equals, value = (arg := rest.pop()).partition("=")
        if (key := _SHORT.get(key, key)) not in TAKE_A_VALUE:
            spelled.append(arg)
        elif equals:
            spelled.append(f"{key}={value}")
        elif key == "--info" and not (rest and rest[-1] in CHOICES[key]):
            spelled.append("--info=all")
        else:
            spelled.append(f"{key}={rest.pop() if rest else ''}")
    return spelled


def joined(args: Sequence[str]) -> list[str]:
    """As `spelled_out`, with the profile as an override."""
    return [arg.removeprefix("--") if arg.startswith("--profile=") else arg for arg in spelled_out(args)]


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _chooses(arg: str) -> bool:
    return key_of(arg) in _CHOOSING and not arg.partition("=")[2].startswith("{")
