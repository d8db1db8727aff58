"""A child in this process, with an empty history or a copy of its parent's."""

from __future__ import annotations

import time
from typing import Any

import attrs
import msgspec

from dshconf.agent import Agent, Result
from dshconf.kernel import Context, Plugin
from dshconf.loop import Inbox
from dshconf.permissions.approval import Approver, Asker
from dshconf.plugins.answer import StructuredAnswer
from dshconf.plugins.subagents.base import Assignment, Mailbox, Report
from dshconf.session.config import Composer, Config, Tree
from dshconf.session.events import Event, Parent, StepStart, UserMessage, select
from dshconf.session.log import FileLog, Log
from dshconf.session.overrides import key_of, spelled_out
from dshconf.session.past import StoredSession
from dshconf.util.errors import Failure
from dshconf.util.settings import typed
from dshconf.util.text import render
from dshconf.world.base import World


class _Borrowed(msgspec.Struct, frozen=True):
    """The parent's world, which outlives the child."""

    world: World

    def mount(self, ctx: Context) -> None:
        ctx.provide(World, self.world)


@attrs.frozen(kw_only=True, repr=False, field_transformer=typed)
class InProcess:
    """A subagent that is another `Agent` in this process."""

    description: str
    fork: bool = False  # it starts with the parent's conversation
    compose: list[str] = attrs.Factory(list)  # overrides; with none it has the parent's config
    model: dict[str, Any] = attrs.Factory(dict)  # fields that differ from the parent's model
    notes: dict[str, str] = attrs.Factory(dict)

    async def run(self, assignment: Assignment) -> Report:
        from dshconf.plugins.subagents.parent_link import ParentLink

        config, world = self._config(assignment), assignment.call.world
        rows: dict[str, Plugin] = {"plugins.log": self._log(assignment), "world": _Borrowed(world)}
        async with Agent(config, assignment.parent.need(Composer), rows) as child:
            await child.ctx.mount({"parent_link": ParentLink(assignment, assignment.call.tool.note("plan"))})
            if assignment.schema:
                child.ctx.need(StructuredAnswer).require(assignment.schema)
            task = render(self.notes.get("task", "{{ task }}"), task=assignment.task)
            result = await (_in_reach(child, task, assignment.mailbox) if assignment.mailbox else child.run(task))
        return Report(result.text, result.status, result.error, result.session)

    def _config(self, assignment: Assignment) -> Config:
        parent = assignment.parent
        ours = (assignment.config or parent.need(Config)).anew()
        config = self._composed(ours, assignment) if self.compose else ours
        seams = [seam for seam in (parent.get(Approver), parent.get(Asker)) if seam]
        shared = {f"{type(seam).__module__}.{type(seam).__name__}" for seam in seams}  # reached through the parent link
        spawner, without = type(assignment.call.tool), assignment.without

        def rows(table: Tree) -> Tree:
            return {
                name: row | {"depth": assignment.depth} if row["_target_"].endswith(f".{spawner.__name__}") else row
                for name, row in table.items()
                if row["_target_"] not in shared
            }

        return config.changed(
            {
                "task": None,
                "task_file": None,
                "output_schema": None,
                "model": ours["model"] | self.model,
                "permissions": ours["permissions"] | attrs.asdict(assignment.call.world.policy),
                "tools": rows(config["tools"]),
                "plugins": {name: row for name, row in rows(config["plugins"]).items() if name not in without},
            }
        )

    def _composed(self, ours: Config, assignment: Assignment) -> Config:
        """Its own tools, prompt and choice of plugins. All else is the parent's, as are those plugins' settings."""
        lookup = [arg for arg in spelled_out(ours.args) if key_of(arg) in ("--config-dir", "--no-home-patch")]
        own = assignment.parent.need(Composer).compose([*lookup, f"workspace={ours['workspace']}", *self.compose])
        kept = {name: row for name, row in ours["plugins"].items() if name in (*own["plugins"], *assignment.guards)}
        tree = ours.tree | {"tools": own["tools"], "prompt": own["prompt"], "plugins": own["plugins"] | kept}
        return Config(tree, ours.args, tuple(dict.fromkeys([*own.folders[:-1], *ours.folders])))

    def _log(self, assignment: Assignment) -> Log:
        parent, ours = assignment.parent, assignment.parent.need(Log)
        log: Log = parent.need(Composer).build(parent.need(Config), "plugins.log")
        if isinstance(log, FileLog):
            log = FileLog(folder=str(ours.path.parent)) if ours.path else Log()
        log.parent = Parent(ours.id, ours.history.steps, "subagent")
        if past := self._past(ours, assignment.continues):
            log.inherit([msgspec.structs.replace(past[0], id=log.id, parent=log.parent, time=time.time()), *past[1:]])
        return log

    def _past(self, ours: Log, earlier: str) -> list[Event]:
        if not earlier:  # a fork goes up to the step that is running, whose calls have no results yet
            return ours.events[: next(select(reversed(ours.events), StepStart)).seq] if self.fork else []
        if not (ours.path and (path := ours.path.with_stem(earlier)).is_file()):
            raise Failure(f"its log {earlier} is not stored")
        return StoredSession.read(path).events


async def _in_reach(child: Agent, task: str, mailbox: Mailbox) -> Result:
    """A turn that the parent's messages steer. Those that come too late go back to the mailbox."""
    inbox = child.ctx.need(Inbox)
    mailbox.on_session(child.log.id)
    mailbox.deliver = lambda text: inbox.post(UserMessage(text, "parent"), urgent=True)
    while mailbox.unread:
        mailbox.deliver(mailbox.unread.pop(0))
    try:
        return await child.run(task)
    finally:
        mailbox.deliver = None
        mailbox.unread += [message.text for message in inbox.waiting if message.source == "parent"]
