"""A session's conversation, and all that the user does in it."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from dshconf.apps.web import drawing
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import PAGE, draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.runner import Runner
from dshconf.apps.web.session_view import SessionView
from dshconf.commands import Commands, Switch
from dshconf.session.events import Image
from dshconf.util.errors import ConfigError
from dshconf.util.text import printable

_COMMAND = re.compile(r"/[\w:-]+(\s|$)")  # and not a path
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Session(msgspec.Struct):
    session: str


class Message(Session):
    text: str = ""
    images: list[Image] = []
    queue: bool = False  # during a run: wait for its end, rather than steer it


class Older(Session):
    before: int


class Answer(Session):
    ask: str
    value: str = ""


class Item(Session):
    item: int
    send: bool = False


class Changes(Choices):
    session: str


async def page(manager: SessionManager, given: Session) -> str:
    view = manager.view(given.session)
    return draw("conversation.page", view, _before(view, len(view.transcript.blocks)), drawing.parts(view))


async def older(manager: SessionManager, given: Older) -> str:
    return _before(manager.view(given.session), given.before)


def _before(view: SessionView, end: int) -> str:
    start = max(end - PAGE, 0)
    return draw("conversation.blocks", view, start, drawing.blocks(view, view.transcript.blocks[start:end]))


async def send(manager: SessionManager, message: Message) -> dict[str, Any]:
    return await deliver(manager, await manager.runner(message.session), message)


async def deliver(manager: SessionManager, runner: Runner, message: Message) -> dict[str, Any]:
    if any(image.media_type not in _IMAGE_TYPES for image in message.images):
        raise ConfigError("an image must be PNG, JPEG, GIF or WebP")
    if message.images or not _COMMAND.match(message.text):
        runner.send(message.text.strip(), message.images, steer=not message.queue)
        return {}
    outcome = await runner.command(message.text)
    if isinstance(outcome, Switch):
        return {"go": f"/s/{(await manager.open(outcome.args)).agent.log.id}", "notice": printable(outcome.message)}
    return {"output": printable(outcome)}


async def commands(manager: SessionManager, given: Session) -> str:
    offered = (await manager.runner(given.session)).agent.ctx.need(Commands).by_name
    return draw("conversation.commands", [offered[name] for name in sorted(offered)])


async def stop(manager: SessionManager, given: Session) -> dict[str, Any]:
    if runner := manager.view(given.session).runner:
        runner.stop()
    return {}


async def answer(manager: SessionManager, given: Answer) -> dict[str, Any]:
    runner = await manager.runner(given.session)
    if not (ask := next((ask for ask in manager.view(given.session).asks if ask.id == given.ask), None)):
        raise ConfigError("that has already been answered")
    if not ask.is_question and given.value not in ("once", "always", "no"):
        raise ConfigError("the answer must be once, always or no")
    runner.answer(ask, given.value)
    return {}


async def unqueue(manager: SessionManager, given: Item) -> dict[str, Any]:
    (await manager.runner(given.session)).unqueue(given.item, given.send)
    return {}


async def settings_form(manager: SessionManager, given: Session) -> str:
    return draw("conversation.settings", manager.view(given.session), options(manager))


async def change_settings(manager: SessionManager, changes: Changes) -> dict[str, Any]:
    await manager.open([manager.view(changes.session).resuming, *changes.as_overrides(manager)])
    return {"notice": "The session goes on with the new settings."}


async def release(manager: SessionManager, given: Session) -> dict[str, Any]:
    if runner := manager.view(given.session).runner:
        await manager.release(runner)
    return {"notice": f"Closed here. In a terminal: dshconf resume={given.session}"}
