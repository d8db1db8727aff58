"""What it takes to run another agent's program for us: a key, a folder, a process and a record."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import os
from typing import Literal

import attrs

from dshconf.kernel import Context
from dshconf.plugins.limits import Limits
from dshconf.plugins.subagents.base import Assignment, Report
from dshconf.plugins.subagents.external.whole_agent import WholeAgent, WholeTurn
from dshconf.session.config import Config
from dshconf.session.events import Event, EventDisplay, Usage
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import SECRET_NAME, find_key
from dshconf.util.secrets import head, tail
from dshconf.util.streams import TOO_LONG, BoundedLines
from dshconf.util.text import printable, render, sendable
from dshconf.util.threads import cancel_and_wait
from dshconf.world.base import Process, run

_LONGEST = 4000  # characters of a logged step, and bytes of the end of the program's stderr


class AgentUpdate(Event, tag="subagent/progress"):
    """Something that another agent said or did. The model reads only its report."""

    call: str
    kind: Literal["message", "call", "result"]
    text: str

    def event_display(self) -> EventDisplay:
        return EventDisplay(f"subagent {self.kind}", body=self.text)


@attrs.define(eq=False)
class ProgramRun:
    """One run of the program."""

    assignment: Assignment
    process: Process
    said: str = ""  # its latest message
    over_budget: asyncio.Event = attrs.Factory(asyncio.Event)
    lines: BoundedLines = attrs.Factory(lambda self: BoundedLines(self.process.stdout), takes_self=True)

    def record(self, kind: Literal["message", "call", "result"], text: str, action: str = "other") -> None:
        """`action` is the kind of a call, as in `CallDisplay`."""
        if kind == "message":
            self.said = text
        elif len(text) > _LONGEST:
            text = f"{head(text, _LONGEST // 2)}\n…\n{tail(text, _LONGEST // 2)}"
        if isinstance(self.assignment, WholeTurn):
            self.assignment.record(kind, sendable(text), action)
            return
        event = self.assignment.parent.need(Log).append(AgentUpdate(self.assignment.call.id, kind, sendable(text)))
        self.assignment.progress(f"{event.text.rstrip()}\n")

    def spend(self, usage: Usage, cost: float | None) -> None:
        self.assignment.spend(usage, cost)
        if (left := cost_left(self.assignment)) is not None and left <= 0:
            self.over_budget.set()


def cost_left(assignment: Assignment) -> float | None:
    """Under the tightest limit of the parent and of its own parents."""
    limits, left = assignment.parent.get(Limits), []
    while limits:
        left.append(limits.cost_left)
        limits = limits.outer
    return min((amount for amount in left if amount is not None), default=None)


@attrs.frozen(kw_only=True)
class Program(abc.ABC):
    """Another harness, whose protocol a subclass speaks. It is a subagent, or as a row of its own the whole agent."""

    description: str
    command: list[str] = attrs.field(validator=attrs.validators.min_len(1))
    key_env: str | None = attrs.field(default=None)  # our variable, or the stored key, that holds its key
    env: dict[str, str] = attrs.Factory(dict)
    state_env: list[str] = attrs.Factory(list)  # variables that name its state folder
    start_timeout: float = attrs.field(default=60, validator=attrs.validators.gt(0))
    notes: dict[str, str]

    @key_env.validator
    def _check_key_env(self, _: object, name: str | None) -> None:
        if name and not SECRET_NAME.search(name):
            raise ValueError(f"commands would inherit the key in {name}; rename that variable, say to {name}_KEY")

    @abc.abstractmethod
    async def converse(self, job: ProgramRun, task: str, key: str, starting: asyncio.Timeout) -> Report:
        """Raises `ConnectionError` if the program goes. It lifts `starting` once the program has answered."""

    @abc.abstractmethod
    async def prepare(self, assignment: Assignment, state: str, key: str) -> dict[str, str]:
        """Fill its state folder. Returns its variables."""

    @property
    def priced(self) -> bool:
        return False

    def mount(self, ctx: Context) -> None:
        def check() -> None:
            try:
                self._key(ctx)
            except Failure as error:
                raise ConfigError(str(error)) from None

        name = ctx.row.rpartition(".")[2]
        row = ctx.need(Config).saved()["plugins"].get(name, {})
        shown = {key: value for key, value in row.items() if key not in ("_target_", "description", "notes")}
        WholeAgent(name=name, priced=self.priced, check=check, run=self.run, described={name: shown}).mount(ctx)

    def note(self, name: str, **values: object) -> str:
        return render(self.notes[name], **values)

    async def run(self, assignment: Assignment) -> Report:
        world, key = assignment.call.world, self._key(assignment.parent)
        if not world.policy.network:
            raise Failure(self.note("offline"))
        folder = f"{world.temp}/agent-{os.urandom(6).hex()}"
        state, temp = f"{folder}/state", f"{folder}/tmp"  # apart, since Codex distrusts a state in its temp folder
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(run, world, ["rm", "-rf", "--", folder])
            await run(world, ["mkdir", "-p", "-m", "700", "--", folder, state, temp])
            env = {"TMPDIR": temp} | dict.fromkeys(self.state_env, state) | await self.prepare(assignment, state, key)
            try:
                process = await world.spawn(self.command, env=env)
            except OSError as error:
                raise Failure(self.note("missing", program=self.command[0], problem=error.strerror)) from error
            stack.push_async_callback(process.close)
            return await self._supervise(ProgramRun(assignment, process), key)

    def _key(self, parent: Context) -> str:
        """Whatever the program is given, the commands of its model may find. So it never gets our model's key."""
        if not self.key_env:
            return ""
        if not (key := find_key(self.key_env)):
            raise Failure(self.note("no_key", variable=self.key_env))
        if (ours := parent.need(Config)["model"].get("key_env")) and find_key(ours) == key:
            raise Failure(self.note("our_key", variable=self.key_env))
        parent.need(Log).conceal(key)
        return key

    async def _supervise(self, job: ProgramRun, key: str) -> Report:
        async def converse() -> Report:
            async with asyncio.timeout(self.start_timeout) as starting:
                prompt = job.assignment.with_schema(self.note("task", task=job.assignment.task))
                return await self.converse(job, prompt, key, starting)

        session, spent = asyncio.create_task(converse()), asyncio.create_task(job.over_budget.wait())
        complaints = asyncio.create_task(_last_words(job.process.stderr))
        try:
            await asyncio.wait([session, spent], return_when=asyncio.FIRST_COMPLETED)
            return session.result() if session.done() else Report(job.said, "limit", self.note("over_budget"))
        except TimeoutError:
            raise Failure(self.note("silent", seconds=self.start_timeout)) from None
        except (LookupError, TypeError, ValueError) as error:
            return Report(job.said, "failed", self.note("garbled", problem=repr(error)))
        except ConnectionError:
            if job.lines.overran:
                return Report(job.said, "failed", self.note("garbled", problem=TOO_LONG))
            await asyncio.wait([complaints], timeout=1)
            return Report(job.said, "failed", self.note("gone", said=complaints.result() if complaints.done() else ""))
        finally:
            await cancel_and_wait(session, spent, complaints)


async def _last_words(stream: asyncio.StreamReader) -> str:
    tail = b""
    while data := await stream.read(65536):
        tail = (tail + data)[-_LONGEST:]
    return " ".join(printable(tail.decode(errors="replace")).strip().splitlines()[-3:])
