"""A session's conversation, and all that the user does in it."""

from __future__ import annotations

import contextlib
from typing import Any

import msgspec

from dshconf.agent import Agent
from dshconf.apps.conversation.commands import mount_commands
from dshconf.apps.conversation.parsing import command_in
from dshconf.apps.web import drawing, receipts
from dshconf.apps.web.choices import Choices, options
from dshconf.apps.web.drawing import PAGE, draw
from dshconf.apps.web.live import LiveSession
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.session_view import SessionView
from dshconf.commands import Commands
from dshconf.models.encoding import IMAGE_TYPES
from dshconf.session.events import Image
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable


class Session(msgspec.Struct):
    """A request about one session."""

    session: str


class Message(Session):
    """What the user sent from the message box."""

    text: str = ""
    images: list[Image] = []
    queue: bool = False  # during a run: wait for its end, rather than steer it
    answers: int | None = None  # the question that the page showed above the box
    once: str = ""  # its id, which is the same when it is sent again


class Older(Session):
    """A request for the blocks before an index."""

    before: int


class Answer(Session):
    """The user's answer to an approval or a question."""

    ask: int
    value: str = ""


class Item(Session):
    """A request to withdraw a queued message, or to send it now."""

    item: int
    send: bool = False


class Dismissal(Session):
    """The warning that the user has read."""

    text: str


class Settings(Choices):
    """The fields of the dialog for the model and the permissions."""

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
    if earlier := taken_before(manager, message.once, message.text):
        return earlier[1]
    return await deliver(manager, await manager.live(message.session), message)


def taken_before(manager: SessionManager, id: str, text: str) -> tuple[str, dict[str, Any]] | None:
    """The session in which an earlier server took this message, if one did, and the response to give again."""
    if not (receipt := receipts.receipts().get(id)):
        return None
    if receipt.go is not None:
        said = "That command ran before the server restarted."
        return receipt.session, {"go": receipt.go, "notice": said} if receipt.go else {"output": said}
    with contextlib.suppress(ConfigError):  # the session is gone
        if receipt.has_arrived(text.rstrip(), manager.view(receipt.session).events):
            return receipt.session, {}
    if receipts.may_be_command(text):
        receipts.note(id, None)
        raise ConfigError("the server stopped during that command; check what it did before you send it again")
    return None


async def deliver(manager: SessionManager, live: LiveSession, message: Message) -> dict[str, Any]:
    if any(image.media_type not in IMAGE_TYPES for image in message.images):
        raise ConfigError("an image must be PNG, JPEG, GIF or WebP")
    if not message.once:
        return await _deliver(manager, live, message)
    receipts.note(message.once, receipt := receipts.Receipt(live.id, len(live.agent.log.events)))
    try:
        response = await _deliver(manager, live, message)
    except Failure:
        receipts.note(message.once, None)
        raise
    if response:
        receipts.note(message.once, msgspec.structs.replace(receipt, go=response.get("go", "")))
    return response


async def _deliver(manager: SessionManager, live: LiveSession, message: Message) -> dict[str, Any]:
    text = message.text.rstrip()
    if text and not message.queue and _is_asked(manager, message) and not await command_in(live.agent.ctx, text):
        if message.images:  # an answer is only text
            await live.conversation.submit(text, message.images)
        if message.answers is not None and _is_asked(manager, message):
            await live.answer(message.answers, text)
        return {}
    reply = await live.conversation.submit(text, message.images, steer=not message.queue)
    if reply and reply.elsewhere:
        return {"go": f"/s/{(await manager.open(reply.elsewhere)).id}", "notice": printable(reply.text)}
    return {"output": "Cancelled." if reply.cancelled else printable(reply.text)} if reply else {}


def _is_asked(manager: SessionManager, message: Message) -> bool:
    return any(ask.id == message.answers and ask.is_question for ask in manager.view(message.session).asks)


async def commands(manager: SessionManager, given: Session) -> str:
    if (view := manager.view(given.session)).is_handed_over:
        config = manager.composer.compose([f"--like={view.name}"])
        async with Agent(config, manager.composer, dry=True) as agent:
            await mount_commands(agent)
            offered = await _offered(agent)
    else:
        offered = await _offered((await manager.live(given.session)).agent)
    return draw("conversation.commands", offered)


async def _offered(agent: Agent) -> list[object]:
    await (commands := agent.ctx.need(Commands)).refresh()
    return [command for _, command in sorted(commands.by_name.items())]


async def stop(manager: SessionManager, given: Session) -> dict[str, Any]:
    if live := manager.view(given.session).live:
        live.conversation.cancel()
    return {}


async def answer(manager: SessionManager, given: Answer) -> dict[str, Any]:
    await (await manager.live(given.session)).answer(given.ask, given.value)
    return {}


async def unqueue(manager: SessionManager, given: Item) -> dict[str, Any]:
    conversation = (await manager.live(given.session)).conversation
    await conversation.unqueue(given.item, given.send)
    return {}


async def settings_form(manager: SessionManager, given: Session) -> str:
    return draw("conversation.settings", manager.view(given.session), options(manager))


async def change_settings(manager: SessionManager, changes: Settings) -> dict[str, Any]:
    warning = await manager.change(changes.session, changes.as_overrides(manager))
    return {"notice": f"The session goes on with the new settings. {printable(warning)}".strip()}


async def dismiss(manager: SessionManager, given: Dismissal) -> dict[str, Any]:
    view = manager.view(given.session)
    view.notices[:] = [text for text in view.notices if text != given.text]
    view.version += 1
    manager.wake()
    return {}
