"""The context that plugins mount on: services, typed events and reversible effects."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from dshconf.util.errors import ConfigError

T = TypeVar("T")
R = TypeVar("R")
A = TypeVar("A", bound="Action[Any]")


class Action(Generic[R]):
    """Something the agent does that gives an `R`, and that plugins can wrap."""


class Stage(enum.IntEnum):
    """Where a wrapper sits around an action, outermost first. Any other number works as well."""

    SYNC = -2000  # take in what changed outside the agent
    RECORD = -1000  # note the state before and after
    OUTPUT = -200  # shape the result that the model gets
    LIMIT = -100  # refuse to go on
    PREPARE = -90  # get ready what the inner stages use
    HOOK = -60  # the user's hooks
    BRIEF = -55  # tell the model something
    FIT = -50  # fit the action to the context window or to plan mode
    DEFAULT = 0  # retries, and wrappers that name no stage
    CHECK = 50  # look at each attempt
    GUARD = 100  # permission rules, which judge what the outer stages made of the action
    FINAL = 1000  # nothing comes between this and the action


class Plugin(Protocol):
    """What every row of the tree builds."""

    def mount(self, ctx: Context) -> Awaitable[None] | None:
        """Ask for every needed service first: a row whose need is not met yet is undone and tried again later."""


class MissingService(ConfigError):
    """The error for a row that needs a service which no row provides."""

    def __init__(self, row: str, key: Any) -> None:
        super().__init__(f"{row or 'the agent'} needs the service {key.__name__}, which no mounted row provides")
        self.key = key


def _first_cause(unmet: list[MissingService]) -> ConfigError:
    """One absent row holds up a chain of others, so each missing service is named once."""
    return ConfigError("; ".join({error.key: str(error) for error in reversed(unmet)}.values()))


class Context:
    """One agent's services and listeners. Each row gets its own view, which remembers how to undo the row."""

    def __init__(self, row: str = "", root: Context | None = None) -> None:
        self.row = row
        self._root: Context = root or self
        self._undo = contextlib.AsyncExitStack()
        self._depends_on: set[str] = set()
        self._rows: dict[str, Context] = root._rows if root else {}
        self._services: dict[Any, tuple[str, Any]] = root._services if root else {}
        self._listeners: dict[type, list[Callable[[Any], object]]] = root._listeners if root else {}
        self._wrappers: dict[type, list[tuple[int, int, Callable[..., Any]]]] = root._wrappers if root else {}
        self._ranks: dict[str, int] = root._ranks if root else {}  # a row that is mounted again keeps its place

    async def __aenter__(self) -> Context:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def effect(self, undo: Callable[[], object]) -> None:
        """Run `undo`, which may be async, when this row unmounts."""

        async def run() -> None:
            if inspect.isawaitable(result := undo()):
                await result

        self._undo.push_async_callback(run)

    def provide(self, key: type, service: object) -> None:
        """Offer a service under its class or protocol."""
        if key in self._services:
            raise ConfigError(f"{self.row} and {self._services[key][0]} both provide {key.__name__}; remove one")
        self._services[key] = self.row, service
        self.effect(lambda: self._services.__delitem__(key))

    def replace(self, key: type, service: object) -> None:
        """Put another object in the place of a service. Rows that hold the old one keep it."""
        self._services[key] = self._services[key][0], service

    def need(self, key: Callable[..., T]) -> T:
        """A service that this row cannot do without. The row unmounts before its provider does."""
        if key not in self._services:
            raise MissingService(self.row, key)
        row, service = self._services[key]
        self._depends_on.add(row)
        return service  # type: ignore[no-any-return]

    def get(self, key: Callable[..., T]) -> T | None:
        """An optional service. Ask at the time of use, since it may mount later."""
        return self._services[key][1] if key in self._services else None

    def on(self, kind: type[T], listener: Callable[[T], object]) -> None:
        """Hear every event of that class or a subclass."""
        self._enlist(self._listeners, kind, listener)

    def emit(self, event: object) -> None:
        for kind in type(event).__mro__:
            for listener in self._listeners.get(kind, ()):
                listener(event)

    def wrap(
        self,
        kind: type[A],
        wrapper: Callable[[A, Callable[[A], Awaitable[R]]], Awaitable[R]],
        order: int = Stage.DEFAULT,
    ) -> None:
        """Run `wrapper(action, proceed)` around each action of that class. A lower `order` is further outside."""
        self._enlist(self._wrappers, kind, (order, self._ranks.get(self.row, len(self._ranks)), wrapper))
        self._wrappers[kind].sort(key=lambda entry: entry[:2])

    def perform(self, action: Action[R], handler: Callable[[Any], Awaitable[R]]) -> Awaitable[R]:
        """Run `handler(action)` inside its wrappers."""
        for _, _, wrapper in reversed(self._wrappers.get(type(action), ())):
            handler = functools.partial(_around, wrapper, handler)
        return handler(action)

    def _enlist(self, table: dict[type, list[T]], kind: type, entry: T) -> None:
        # The lists are replaced, not changed, so that a listener may unmount a row.
        table[kind] = [*table.get(kind, ()), entry]
        self.effect(lambda: table.update({kind: [other for other in table[kind] if other is not entry]}))

    @property
    def rows(self) -> list[str]:
        """The mounted rows, oldest first."""
        return list(self._rows)

    def provider(self, key: type) -> str | None:
        """The row that provides a service."""
        return self._services[key][0] if key in self._services else None

    def with_dependants(self, rows: Iterable[str]) -> set[str]:
        """These rows, and all that would unmount with them."""
        found = set(rows)
        while more := {row for row, view in self._rows.items() if view._depends_on & found} - found:
            found |= more
        return found

    async def mount(self, plugins: Mapping[str, Plugin]) -> None:
        """Mount the rows in the order that their needs dictate."""
        waiting = dict(plugins)
        while waiting:
            unmet: list[MissingService] = []
            for row, plugin in waiting.items():
                try:
                    await self._mount(row, plugin)
                except MissingService as error:
                    unmet.append(error)
            if len(unmet) == len(waiting):
                raise _first_cause(unmet)
            waiting = {row: plugin for row, plugin in waiting.items() if row not in self._rows}

    async def _mount(self, row: str, plugin: Plugin) -> None:
        if row in self._rows:
            raise ConfigError(f"{row} is already mounted")
        view = Context(row, self._root)
        try:
            if inspect.isawaitable(mounting := plugin.mount(view)):
                await mounting
        except BaseException:
            await view._undo.aclose()
            raise
        self._rows[row] = view
        self._ranks.setdefault(row, len(self._ranks))

    async def unmount(self, row: str) -> None:
        """Undo a row, after the rows that need it."""
        if (view := self._rows.pop(row, None)) is None:
            return
        async with view._undo, contextlib.AsyncExitStack() as dependants:
            for other in self._rows.values():
                if row in other._depends_on:
                    dependants.push_async_callback(self.unmount, other.row)

    async def close(self) -> None:
        """Undo everything, newest first, carrying on past failures."""
        for row in self._rows:
            self._root._undo.push_async_callback(self.unmount, row)
        await self._root._undo.aclose()


def _around(wrapper: Callable[..., Awaitable[R]], proceed: Callable[[Any], Awaitable[R]], action: Any) -> Awaitable[R]:
    return wrapper(action, proceed)
