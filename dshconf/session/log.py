"""The append-only log that every request is derived from."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import TypeVar, cast

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.session import codec, store, trust
from dshconf.session.config import FREE_TEXT, NOT_SAVED, Config, mapped
from dshconf.session.events import FORMAT, ConfigChange, Event, Parent, SessionStart
from dshconf.session.history import History
from dshconf.session.past import StoredSession
from dshconf.session.requests import last_config
from dshconf.util.errors import Failure
from dshconf.util.home import SHORTEST_SECRET, owner_only, private_folder
from dshconf.util.secrets import Secrets
from dshconf.util.text import user_path

E = TypeVar("E", bound=Event)


class LogError(Failure):
    """The log cannot be written, so the session cannot go on."""


def _now() -> float:
    return round(time.time(), 4)


def new_id() -> str:
    return os.urandom(6).hex()


@attrs.define(kw_only=True, eq=False, repr=False)
class Log:
    """A session held in memory. A subclass stores it, by overriding `write` and `sync`.

    Under `resume=` or `fork=` it holds the recorded events once it is mounted. Nothing is written before `begin`.
    """

    id: str = attrs.field(init=False, factory=new_id)
    parent: Parent | None = attrs.field(init=False, default=None)  # may be set before the first event
    path: Path | None = attrs.field(init=False, default=None)  # None while nothing is stored
    events: list[Event] = attrs.field(init=False, factory=list, repr=False)
    history: History = attrs.field(init=False, factory=History, repr=False)
    inherited: int = attrs.field(init=False, default=0)  # how many of the events were there at mount
    foreign: int = attrs.field(init=False, default=0)  # how many of them, from the first, are someone else's
    begun: bool = attrs.field(init=False, default=False)
    secrets: Secrets = attrs.field(init=False, factory=Secrets)  # masked in each event, and so in each request
    _ctx: Context = attrs.field(init=False, repr=False)

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        ctx.provide(Log, self)
        tree = config.tree if (config := ctx.get(Config)) else {}
        if tree.get("resume"):
            past = self.reopen(store.find(tree["resume"]))
            self.id, self.parent = past.path.stem, cast(SessionStart, past.events[0]).parent
            self.inherit(past.events)
        elif tree.get("fork"):
            past = StoredSession.forked(tree["fork"])
            self.parent = Parent(past.path.stem, past.step, "fork")
            start = msgspec.structs.replace(past.events[0], id=self.id, parent=self.parent, time=_now())
            self.inherit([start, *past.events[1:]])

    @property
    def is_stored(self) -> bool:
        return type(self).write is not Log.write

    @property
    def is_subagent(self) -> bool:
        return self.parent is not None and self.parent.relation == "subagent"

    def reopen(self, path: Path) -> StoredSession:
        """Read the log that this one continues."""
        return StoredSession.read(path)

    def inherit(self, events: list[Event]) -> None:
        """Start from recorded events, the first of which is this session's `SessionStart`."""
        self.events, self.history, self.inherited = events, History.of(events), len(events)
        self.foreign = trust.foreign_count(events)

    def begin(self) -> None:
        """Store what precedes the first new event, which calls this: the start, a fork's copy, a changed config."""
        if self.begun:
            return
        config, self.begun = self._ctx.need(Config), True
        if not self.events:
            self.append(SessionStart(FORMAT, self.id, config.saved(), [*map(str, config.folders)], self.parent))
            return
        if self.is_stored:
            trust.keep(self.events)
        if not config.tree.get("resume"):
            self.write(b"".join(codec.encode(event) + b"\n" for event in self.events))
        self.record_config()

    def record_config(self) -> None:
        """Log the agent's config, if it is not the recorded one. Call it only after `begin`."""
        config, recorded = self._ctx.need(Config), last_config(self.events)
        is_foreign = self.foreign == len(self.events)
        if is_foreign or (config.lasting(), config.folders) != (recorded.lasting(), recorded.folders):
            self.append(ConfigChange(config.saved(), [*map(str, config.folders)]))

    def conceal(self, secret: str) -> None:
        """Keep a credential out of every later event, and so out of every later request."""
        if len(secret) >= SHORTEST_SECRET:
            self.secrets.add(secret)

    def append(self, event: E) -> E:
        """Store the event, then tell the listeners. Returns it as it was stored."""
        self.begun |= isinstance(event, SessionStart)
        self.begin()
        event.seq, event.time = len(self.events), _now()
        line = codec.encode(event)
        if self.secrets.occur_in(line):
            line = codec.encode(event := self._masked(event))
        if isinstance(event, SessionStart | ConfigChange) and self.is_stored:
            trust.sign(event)
            line = codec.encode(event)
        self.write(line + b"\n")
        self.events.append(event)
        self.history.add(event)
        self._ctx.emit(event)
        return event

    def _masked(self, event: E) -> E:
        """A copy. A setting with a secret is not saved, since a resumed session would pass its mask to programs."""

        def dropped(text: str) -> str:
            return text if self.secrets.mask(text) == text else NOT_SAVED

        fields = msgspec.to_builtins(event, str_keys=True)
        if isinstance(event, SessionStart | ConfigChange):
            fields["config"] = {k: v if k in FREE_TEXT else mapped(v, dropped) for k, v in fields["config"].items()}
        masked = {k: v if k in ("type", "images") else mapped(v, self.secrets.mask) for k, v in fields.items()}
        if "opaque" in fields and any(masked.get(key) != fields.get(key) for key in ("text", "opaque")):
            del masked["opaque"]  # a provider refuses signed reasoning that was changed
        return msgspec.convert(masked, type(event), str_keys=True)

    def write(self, line: bytes) -> None:
        """Store a line so that it outlives this process."""

    def sync(self) -> None:
        """Wait until all that was written would outlive a power cut."""

    async def synced(self) -> None:
        """The same, for a caller that can let other agents work meanwhile."""
        self.sync()


@attrs.define(kw_only=True, eq=False, repr=False)
class FileLog(Log):
    """An owner-only JSONL file, locked against a second writer. It appears with the first event."""

    folder: str | None = None  # default: `$DSHCONF_HOME/sessions`
    _fd: int | None = attrs.field(init=False, default=None)
    _failure: LogError | None = attrs.field(init=False, default=None)
    _torn: bytes | None = attrs.field(init=False, default=None)  # of a reopened file, until its end is mended

    def mount(self, ctx: Context) -> None:
        ctx.effect(self._close)
        super().mount(ctx)

    def reopen(self, path: Path) -> StoredSession:
        self.path = path
        try:
            self._fd = os.open(path, os.O_RDWR | os.O_APPEND)
        except OSError as error:
            raise self._failed(error) from error
        store.lock(self._fd, path)
        past = StoredSession.read(path)
        self._torn = past.torn
        return past

    def begin(self) -> None:
        is_new = self._fd is None
        try:
            super().begin()
        except LogError:
            if is_new and self._fd is not None and self.path:  # half a fork would resume as some other session
                with contextlib.suppress(OSError):
                    self.path.unlink()
            raise

    def write(self, line: bytes) -> None:
        if self._failure:  # a line after a torn one would turn a torn tail into damage
            raise self._failure
        try:
            fd = self._create() if self._fd is None else self._fd
            if self._torn is not None:
                self._mend(fd, self._torn)
            while line:
                line = line[os.write(fd, line) :]
        except OSError as error:
            raise self._failed(error) from error

    def sync(self) -> None:
        try:
            if self._fd is not None:
                getattr(os, "fdatasync", os.fsync)(self._fd)
        except OSError as error:
            raise self._failed(error) from error

    def _mend(self, fd: int, torn: bytes) -> None:
        """Set a torn last line aside, so that the next event starts a line of its own."""
        end = os.fstat(fd).st_size - len(torn)
        if torn and self.path:
            with open(store.torn_file(self.path), "ab", opener=owner_only) as file:
                file.write(torn + b"\n")
            os.ftruncate(fd, end)
        if os.pread(fd, 1, end - 1) != b"\n":
            os.write(fd, b"\n")
        self._torn = None

    def _failed(self, error: OSError) -> LogError:
        self._failure = LogError(f"cannot write the session log {self.path or error.filename}: {error.strerror}")
        return self._failure

    def _create(self) -> int:
        folder = user_path(self.folder) if self.folder else private_folder("sessions")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.path = folder / f"{self.id}.jsonl"
        self._fd = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        store.lock(self._fd, self.path)
        return self._fd

    def _close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
