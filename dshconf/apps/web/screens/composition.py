"""What a config mounts and sends, and how that changes as sections and tools are switched."""

from __future__ import annotations

import json
import shlex

import msgspec
import yaml

from dshconf.agent import Agent
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.trajectory import difference
from dshconf.compose.preview import Preview, preview
from dshconf.config import Composer, Config, Tree
from dshconf.util.errors import ConfigError

_SECTION, _TOOL = "prompt.sections.", "tools."


class Composition(Choices):
    """The form of the composition screen, with the switches that were flipped."""

    session: str = ""  # start from its settings, rather than the server's
    flipped: list[str] = []  # noqa: RUF012


class Page(msgspec.Struct):
    """Anyone can write a link, and overrides can name code to run, so an address never carries any."""

    session: str = ""


async def page(manager: SessionManager, given: Page) -> str:
    view = manager.view(given.session) if given.session else None
    return draw("composition.page", view, options(manager), await result(manager, Composition(session=given.session)))


async def result(manager: SessionManager, given: Composition) -> str:
    like = [f"--like={manager.view(given.session).name}"] if given.session else []
    overrides = [*like, *given.as_overrides(manager)] if like else given.for_new_session(manager)
    base = manager.composer.compose(overrides)
    switches = _switches(base, manager.composer)
    flipped = [key for key in switches if key in given.flipped]
    changes = [_override(key, not switches[key]) for key in flipped]
    config = manager.composer.compose([*overrides, *changes]) if changes else base
    if config["resume"] or config["fork"]:
        raise ConfigError("this view shows the first request of a new session, so it takes no resume= or fork=")
    before = await preview(base, manager.composer, "", manager.placeholder)
    after = await preview(config, manager.composer, "", manager.placeholder) if changes else before
    typed = " ".join(filter(None, [shlex.join(like), given.overrides, shlex.join(changes)]))
    picks = {name: getattr(given, name) for name in ("profile", "model", "permissions")}
    return draw(
        "composition.result",
        switches=[
            (key, on != (key in flipped), key in flipped, _size(key, config, after) or _size(key, base, before))
            for key, on in switches.items()
        ],
        size=len(after.body),
        change=len(after.body) - len(before.body),
        request=after.request,
        exact=msgspec.json.format(after.body).decode(),
        changes=difference(before.body, after.body),
        command=shlex.join(["dshconf", *overrides, *changes]),
        start=json.dumps({**picks, "overrides": typed, "workspace": config["workspace"]}),
        rows=await _mounted(config, manager.composer),
        merged=_as_yaml({key: node for key, node in config.saved().items() if key != "app"}),
    )


def _switches(config: Config, composer: Composer) -> dict[str, bool]:
    sections = {_SECTION + name: bool(on) for name, on in config["prompt"].get("sections", {}).items()}
    tools = sorted({*config["tools"], *composer.options("tools")})
    return sections | {_TOOL + name: name in config["tools"] for name in tools}


def _override(key: str, on: bool) -> str:
    if key.startswith(_SECTION):
        return f"{key}={str(on).lower()}"
    return f"+tools=[{key.removeprefix(_TOOL)}]" if on else f"~{key}"


def _size(key: str, config: Config, seen: Preview) -> int:
    if row := config["tools"].get(name := key.removeprefix(_TOOL)):
        key = f"tool {row.get('name') or name}"
    return seen.sizes.get(key, 0)


async def _mounted(config: Config, composer: Composer) -> list[tuple[str, str, str]]:
    """The id, the class and the settings of each row, in the order in which they mount."""
    rows = dict(Config(config.saved()).rows())
    async with Agent(config, composer, dry=True) as agent:
        return [(key, rows[key]["_target_"], _as_yaml(rows[key])) for key in agent.ctx.rows if key in rows]


def _as_yaml(tree: Tree) -> str:
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=100)
