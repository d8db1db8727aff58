"""An agent: the rows of a config, mounted on one context."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import attrs
import msgspec

from dshconf.commands import Commands
from dshconf.kernel import Action, Context, Plugin
from dshconf.loop import Inbox, LimitReached, Loop
from dshconf.models.base import Model, ModelError
from dshconf.session.config import Composer, Config, unsaved
from dshconf.session.events import (
    ApprovalDecided,
    AssistantMessage,
    Event,
    Image,
    Status,
    StepStart,
    TurnEnd,
    TurnStart,
    Usage,
    UserMessage,
    select,
)
from dshconf.session.fork_copy import copy_for, parents_workspace
from dshconf.session.history import History
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import LONGEST_TEXT, sendable

_LOG = "plugins.log"
_FIRST = (_LOG, "plugins.inbox", "plugins.commands", "plugins.grants")  # they need nothing, and most rows need them


@attrs.frozen
class Turn(Action[None]):
    """All that follows from one message, which is logged inside the wrappers unless it is empty."""

    message: UserMessage
    is_wake_up: bool = False  # a row began it, and the user has said nothing


class Closing(Action[None]):
    """The last thing that an agent does while all its rows are mounted."""


class Result(msgspec.Struct, frozen=True):
    """One turn's outcome and what it used."""

    session: str
    status: Status
    text: str
    steps: int
    usage: Usage
    cost: float | None
    cause: str
    error: str
    denied: list[str]
    unpriced: int = 0  # the requests that `cost` leaves out

    @classmethod
    def of(cls, session: str, turn: Sequence[Event]) -> Result:
        end = next(select(reversed(turn), TurnEnd), TurnEnd("interrupted"))
        text = next(select(reversed(turn), AssistantMessage), AssistantMessage()).text
        steps, used = len(list(select(turn, StepStart))), History.of(turn)
        denied = [decision.action for decision in select(turn, ApprovalDecided) if not decision.allowed]
        return cls(session, end.status, text, steps, used.usage, used.cost, end.cause, end.error, denied, used.unpriced)


async def _nothing(_: Closing) -> None:
    pass


def require_secrets(config: Config) -> None:
    """Refuse a restored config that lacks a credential."""
    if path := next(unsaved(dict(config.rows())), None):
        key = ".".join(map(str, path))
        raise ConfigError(
            f"{key} holds a secret, which was not saved. Export its variable, or give it again "
            f"({key}=VALUE, or the --patch that set it), or drop it with '~{key}'"
        )


class Agent:
    """A config's rows, mounted and ready to run turns. Use it in `async with`.

    `plugins` are ready objects that join or replace rows; None removes a row. A `dry` agent never reaches a model or
    runs a tool, so it needs no key; its log stays in memory, and its plugins must cause no side effects.
    """

    def __init__(
        self, config: Config, composer: Composer, plugins: Mapping[str, Plugin | None] | None = None, dry: bool = False
    ) -> None:
        self.config, self.composer, self.dry, self.ctx = config, composer, dry, Context()
        self._plugins: dict[str, Plugin | None] = {_LOG: Log(), **(plugins or {})} if dry else dict(plugins or {})
        self._turn: asyncio.Task[None] | None = None
        self.is_in_copy = False  # it is the fork of a running session, and was given a new workspace
        self.waits = True  # for awaited background work, within the turn. A conversation starts a new turn instead
        self.is_suspended = False  # a turn that is cancelled gets no end in the log, as after a crash

    async def __aenter__(self) -> Self:
        if not self.dry:
            require_secrets(self.config)
            if self.config.tree.get("worktree"):
                from dshconf.world.worktree import in_worktree

                self.config = await in_worktree(self.config, self.composer)
            elif self.config.tree.get("fork"):
                from dshconf.world.worktree import away_from

                if copy := await asyncio.to_thread(copy_for, self.config):
                    self.config, self.is_in_copy = self.config.changed({"workspace": copy}), True
                self.config = away_from(await asyncio.to_thread(parents_workspace, self.config), self.config)
        wanted = (key for key, _ in self.config.rows() if self._plugins.get(key, True) is not None)
        rows = {key: self._plugins.get(key) or self._build(self.config, key) for key in wanted}
        rows |= {key: plugin for key, plugin in self._plugins.items() if plugin}
        self.ctx.provide(Agent, self)
        self.ctx.provide(Config, self.config)
        self.ctx.provide(Composer, self.composer)
        try:
            await self._mount(dict(sorted(rows.items(), key=lambda row: row[0] not in _FIRST)))
        except BaseException:
            await self.ctx.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.ctx.perform(Closing(), _nothing)
        finally:
            await self.ctx.close()

    async def remount(self, config: Config, keys: Collection[str]) -> None:
        """Go on under `config`, with these rows built anew from it. They must include every row that needs them."""
        rows = {key: self._build(config, key) for key, _ in config.rows() if key in keys}
        for key in rows:
            await self.ctx.unmount(key)
        self.config = config
        self.ctx.replace(Config, config)
        await self._mount(rows)

    async def _mount(self, rows: Mapping[str, Plugin]) -> None:
        await self.ctx.mount(rows)
        self.ctx.need(Loop)
        if prompt := self.ctx.get(Prompt):
            prompt.text()  # a broken template is a config error, before any session begins

    def _build(self, config: Config, key: str) -> Plugin:
        plugin = self.composer.build(config, key)
        if not hasattr(plugin, "mount"):
            raise ConfigError(
                f"{key}: {type(plugin).__name__} has no mount(ctx) method; a tool subclasses dshconf.Tool"
            )
        return plugin  # type: ignore[no-any-return]

    @property
    def log(self) -> Log:
        return self.ctx.need(Log)

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def steer(self, text: str, images: Sequence[Image] = ()) -> None:
        """Give the running turn a message for its next step."""
        self.ctx.need(Inbox).post(UserMessage(sendable(text), images=list(images)), urgent=True)

    def cancel(self) -> None:
        """End the running turn, whose `run` then returns the status `interrupted`. The session goes on."""
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    async def expand(self, task: str) -> tuple[str, Sequence[Image]]:
        """The text and images to `run` for a user's task, which may be a command that stands for a message."""
        message = await commands.expand(task) if (commands := self.ctx.get(Commands)) else None
        return (message.text, message.images) if message else (task, ())

    async def run(self, text: str, images: Sequence[Image] = (), source: str = "user") -> Result:
        """Run one turn. A failure of the model is a status; a bug in a plugin is logged and raised.

        With no text, it runs on from where a turn was cut short.
        """
        if self._turn:
            raise Failure("the agent is in the middle of a turn; steer it or wait")
        if len(text) > LONGEST_TEXT:
            raise ConfigError(f"the task is over {LONGEST_TEXT:,} characters")
        if not self.dry:
            self.ctx.need(Model).check()
        log = self.log
        if not (text or images or log.history.unanswered or self.ctx.need(Inbox).waiting):
            raise ConfigError("the model has nothing to answer; give task=TEXT, task_file=PATH or text on stdin")
        if log.history.in_turn or log.history.open_calls:  # after a crash, or at a fork
            self.end_turn(TurnEnd("interrupted", "resume" if self.config.tree.get("resume") else "fork"))
        start = log.append(TurnStart(log.history.turns + 1)).seq
        end, caller = TurnEnd("completed"), asyncio.current_task()
        inbox, message = self.ctx.need(Inbox), UserMessage(sendable(text), source, list(images))
        is_wake_up = inbox.urgent and not (text or images or any(one.source == "user" for one in inbox.waiting))
        self._turn = asyncio.create_task(self._perform(Turn(message, is_wake_up and not self.waits)))
        try:
            await self._turn
        except asyncio.CancelledError:
            end = TurnEnd("interrupted")
            if caller and caller.cancelling():
                raise
        except LimitReached as limit:
            end = TurnEnd("limit", limit.limit, str(limit))
        except Failure as error:
            end = TurnEnd("failed", error.kind if isinstance(error, ModelError) else "error", sendable(str(error)))
        except BaseException as error:
            end = TurnEnd("failed", "bug", sendable(repr(error)))
            raise
        finally:
            self._turn = None
            if not self.is_suspended:
                self.end_turn(end)
        return Result.of(log.id, log.events[start:])

    def end_turn(self, end: TurnEnd) -> None:
        """Log the end of the open turn, after a result for each call that has none."""
        self.ctx.need(Toolbox).close_open_calls()
        self.log.append(end)
        self.log.sync()

    async def _perform(self, turn: Turn) -> None:
        async def work(turn: Turn) -> None:
            if turn.message.text or turn.message.images:
                self.log.append(self.ctx.need(Inbox).fitted(turn.message))
            if not self.dry and (prepare := getattr(self.ctx.need(Model), "prepare", None)):
                await prepare()
            await self.ctx.need(Loop).turn()
            while self.waits and await self.ctx.need(Inbox).wait():
                await self.ctx.need(Loop).turn()

        await self.ctx.perform(turn, work)
