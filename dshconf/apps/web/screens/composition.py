"""What a config mounts and sends, and how that changes as sections and tools are switched."""

from __future__ import annotations

import json
import os
import re
import shlex
from typing import cast

import msgspec
import yaml

from dshconf.agent import Agent
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.screens.trajectory import difference
from dshconf.compose import unused
from dshconf.compose.arguments import Arguments
from dshconf.compose.composer import HydraComposer
from dshconf.compose.preview import Preview, preview
from dshconf.plugins.notices import untaken_warnings
from dshconf.session import trust
from dshconf.session.config import Composer, Config, Tree
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import read_text

_SECTION, _TOOL = "prompt.sections.", "tools."


class Composition(Choices):
    """The form of the composition screen, with the state of each switch that the user set."""

    session: str = ""  # start from its settings, rather than the server's
    switched: dict[str, bool] = {}  # noqa: RUF012


class Page(msgspec.Struct):
    """Anyone can write a link, and overrides can name code to run, so an address never carries any."""

    session: str = ""


async def page(manager: SessionManager, given: Page) -> str:
    view = manager.view(given.session) if given.session else None
    return draw("composition.page", view, options(manager))


async def result(manager: SessionManager, given: Composition) -> str:
    like = _like(manager, given.session)
    overrides = [*like, *given.as_overrides(manager)] if like else given.for_new_session(manager)
    base = manager.composer.compose(overrides)
    if base["resume"] or base["fork"]:
        raise ConfigError("this view shows the first request of a new session, so it takes no resume= or fork=")
    usual = _switches(base, manager.composer)
    flipped = [key for key, on in usual.items() if given.switched.get(key, on) != on]
    changes = [_override(key, not usual[key]) for key in flipped]
    config = manager.composer.compose([*overrides, *changes]) if changes else base
    warnings = unused.warnings(config.unused)
    if given.session and trust.foreign_count(events := manager.view(given.session).events) == len(events):
        warnings.append(f"{trust.FOREIGN} {given.session}")
    before, noticed = await _previewed(manager, base)

    def switches(seen: Preview) -> list[tuple[str, bool, bool, int]]:
        sizes = {key: _size(key, config, seen) or _size(key, base, before) for key in usual}
        return [(key, on != (key in flipped), key in flipped, sizes[key]) for key, on in usual.items()]

    try:
        after, noticed = await _previewed(manager, config) if changes else (before, noticed)
    except Failure as error:
        blamed = [key for key in flipped if re.search(rf"{re.escape(key)}\b", str(error))]
        return draw("composition.refused", switches(before), str(error), blamed, _bundles(manager.composer, blamed))
    typed = " ".join(filter(None, [shlex.join(like[:1]), given.overrides, shlex.join(changes)]))
    picks = {name: getattr(given, name) for name in ("profile", "model", "permissions")}
    return draw(
        "composition.result",
        switches=switches(after),
        warnings=[*warnings, *noticed],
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


async def _previewed(manager: SessionManager, config: Config) -> tuple[Preview, list[str]]:
    """The first request, and what the rows warned of on the way to it."""
    with untaken_warnings() as warnings:
        return await preview(config, manager.composer, "", manager.placeholder), [*warnings]


def with_switches(manager: SessionManager, given: Composition) -> list[str]:
    """The overrides of a new session with these choices and switches."""
    overrides = given.for_new_session(manager)
    usual = _switches(manager.composer.compose(overrides), manager.composer) if given.switched else {}
    return [*overrides, *(_override(key, not on) for key, on in usual.items() if given.switched.get(key, on) != on)]


def _like(manager: SessionManager, session: str) -> list[str]:
    """A session's settings. If its folder is gone, as a finished trial's is, the server's takes its place."""
    if not session:
        return []
    view = manager.view(session)
    is_gone = not os.path.isdir(view.config.tree.get("workspace") or "")
    return [f"--like={view.name}", *[f"workspace={manager.launch.config['workspace']}"] * is_gone]


def _bundles(composer: Composer, keys: list[str]) -> list[str]:
    """The bundles that bring one of these tools, and with it what the tool needs."""
    repository = cast(HydraComposer, composer).repository(Arguments())
    names = [name for name in repository.options("bundle") if repository.config_exists(f"bundle/{name}")]
    texts = {name: read_text(repository.files[f"bundle/{name}"]) for name in names}
    return [name for name, text in texts.items() if any(f"/{key.replace('.', '/')}@" in text for key in keys)]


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
