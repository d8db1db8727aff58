"""What /model lists, and how it tells a model's name from a slip."""

from __future__ import annotations

import difflib

from dshconf.models.listing import available_models
from dshconf.session.config import Composer, Config
from dshconf.util.errors import ConfigError

_LISTED = 60
_SLIP = 0.8  # how like a known name a word must be, where the provider lists none


async def listing(config: Config, composer: Composer) -> str:
    models, is_live = await available_models(config, composer)
    current, width = config["model"].get("name"), max((len(model.name) for model in models[:_LISTED]), default=0)
    lines = [f"The model is {current}."]
    if models:
        lines.append("The provider offers:" if is_live else "The provider gave no list. These are known:")
    for model in models[:_LISTED]:
        window = f"{model.context_window:>9,} tokens" if model.context_window else ""
        lines.append(f"{'*' if model.name == current else ' '} {model.name:<{width}}  {window}".rstrip())
    lines += [f"  and {len(models) - _LISTED} more"] * (len(models) > _LISTED)
    options = ", ".join(composer.options("model"))
    return "\n".join([*lines, f"Give another name, or one of: {options}", "/default saves the one in use."])


async def check_name(config: Config, composer: Composer) -> None:
    """Refuse the config's model if its provider does not list it or, without a list, if it is nearly a known name."""
    models, is_live = await available_models(config, composer)
    name, names = str(config["model"].get("name")), [model.name for model in models]
    if is_live and {name, f"{name}:latest"} & {*names}:
        return
    if not is_live:  # the first is the one asked for. A number may be that of a version that is not known yet
        if not models or models[0].prices:
            return
        names = [known for known in names[1:] if _digits(known) == _digits(name)]
    close = difflib.get_close_matches(name, [*names, *composer.options("model")], 1, 0.6 if is_live else _SLIP)
    if close or is_live:
        problem = f"the provider does not list {name}" if is_live else f"{name} is no known model or provider"
        advice = f"did you mean {close[0]}?" if close else "/model lists what it has."
        raise ConfigError(f"{problem}; {advice} To use it all the same, write /model model.name={name}")


def _digits(name: str) -> list[str]:
    return [*filter(str.isdigit, name)]
