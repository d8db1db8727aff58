"""A session's conversation, and all that the user does in it."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from dshconf.apps.web import drawing
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import PAGE, draw
from dshconf.apps.web.hub import Hub
from dshconf.apps.web.room import Room
from dshconf.apps.web.runner import Runner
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


async def page(hub: Hub, given: Session) -> str:
    room = hub.room(given.session)
    return draw("conversation.page", room, _before(room, len(room.view.blocks)), drawing.parts(room))


async def older(hub: Hub, given: Older) -> str:
    return _before(hub.room(given.session), given.before)


def _before(room: Room, end: int) -> str:
    start = max(end - PAGE, 0)
    return draw("conversation.blocks", room, start, drawing.blocks(room, room.view.blocks[start:end]))


async def send(hub: Hub, message: Message) -> dict[str, Any]:
    return await deliver(hub, await hub.runner(message.session), message)


async def deliver(hub: Hub, runner: Runner, message: Message) -> dict[str, Any]:
    if any(image.media_type not in _IMAGE_TYPES for image in message.images):
        raise ConfigError("an image must be PNG, JPEG, GIF or WebP")
    if message.images or not _COMMAND.match(message.text):
        runner.send(message.text.strip(), message.images, steer=not message.queue)
        return {}
    outcome = await runner.command(message.text)
    if isinstance(outcome, Switch):
        return {"go": f"/s/{(await hub.open(outcome.args)).agent.log.id}", "notice": printable(outcome.message)}
    return {"output": printable(outcome)}


async def commands(hub: Hub, given: Session) -> str:
    offered = (await hub.runner(given.session)).agent.ctx.need(Commands).by_name
    return draw("conversation.commands", [offered[name] for name in sorted(offered)])


async def stop(hub: Hub, given: Session) -> dict[str, Any]:
    if runner := hub.room(given.session).runner:
        runner.stop()
    return {}


async def answer(hub: Hub, given: Answer) -> dict[str, Any]:
    runner = await hub.runner(given.session)
    if not (ask := next((ask for ask in hub.room(given.session).asks if ask.id == given.ask), None)):
        raise ConfigError("that has already been answered")
    if not ask.is_question and given.value not in ("once", "always", "no"):
        raise ConfigError("the answer must be once, always or no")
    runner.answer(ask, given.value)
    return {}


async def unqueue(hub: Hub, given: Item) -> dict[str, Any]:
    (await hub.runner(given.session)).unqueue(given.item, given.send)
    return {}


async def settings_form(hub: Hub, given: Session) -> str:
    return draw("conversation.settings", hub.room(given.session), options(hub))


async def change_settings(hub: Hub, changes: Changes) -> dict[str, Any]:
    await hub.open([hub.room(changes.session).resuming, *changes.words(hub)])
    return {"notice": "The session goes on with the new settings."}


async def release(hub: Hub, given: Session) -> dict[str, Any]:
    if runner := hub.room(given.session).runner:
        await hub.release(runner)
    return {"notice": f"Closed here. In a terminal: dshconf resume={given.session}"}
