"""What a call may have relied on in the shell that ended with the last process. Every doubt counts as reliance."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import AsyncIterator

import attrs

from dshconf.kernel import Context
from dshconf.permissions.effective import planning
from dshconf.session.events import ApprovalAsked
from dshconf.toolbox.denials import CallDenials
from dshconf.tools.bash import Bash
from dshconf.world.base import World
from dshconf.world.sandbox.layout import inside

_START = r"(^|[;&|({!\n]|\b(if|then|else|elif|do|while|until|time|builtin|command)\s)\s*"
_LASTS = re.compile(
    rf"{_START}(\w+(\[.*\])?\+?=|\.\s|[\w-]+\s*\(\)|[$`\"'\\])"  # a variable, a sourced file, a function, or who knows
    r"|(?<![\w/.-])(export|source|eval|(un)?alias|(un|type)?set|shopt|declare|readonly|umask|ulimit|trap|exec|function"
    r"|hash|enable|coproc|pushd|popd)\s"
    r"|(?<![&>|])&(?![&>])"
)
_MOVES = re.compile(r"\bcd\b")
_LOOKS_BACK = re.compile(r"[$`]|/tmp\b|/dev/shm|\bcd -|~-|\b(p?kill|killall|wait)\b")


@attrs.define
class OldShell:
    """Give it each command that ran. Of all that a shell keeps, only its folder can be brought back."""

    ctx: Context
    was_used: bool = False
    has_moved: bool = False
    is_lost: bool = False  # it held more than its folder

    def ran(self, command: str) -> None:
        self.was_used = True
        self.has_moved |= bool(_MOVES.search(command))
        self.is_lost |= bool(_LASTS.search(command))

    def is_needed_by(self, command: str) -> bool:
        text = command.replace(self.ctx.need(World).workspace, "")
        return self.is_lost or self.has_moved or (self.was_used and bool(_LOOKS_BACK.search(text)))

    @contextlib.asynccontextmanager
    async def folder_restored(self, asked: ApprovalAsked | None, command: str) -> AsyncIterator[None]:
        """Meanwhile the new shell is where the request for `command` said. The model is told that it is back after."""
        bash, denials, world = self.ctx.get(Bash), self.ctx.get(CallDenials), self.ctx.need(World)
        folder = _folder(asked, command, world.workspace) if asked and self.has_moved and not self.is_lost else ""
        if folder == world.workspace:
            self.has_moved = False
        is_gone = inside(folder, world.temp) and not inside(folder, world.workspace)
        if not (self.has_moved and folder and bash and denials) or is_gone or planning(self.ctx):
            yield
            return
        world = await denials.usual_world(world)
        self.has_moved = (await bash.run(world, f"cd {shlex.quote(folder)}")).meta["exit_code"] != 0
        try:
            yield
        finally:
            await bash.run(world, f"cd {shlex.quote(world.workspace)}")


def _folder(asked: ApprovalAsked, command: str, workspace: str) -> str:
    """Where the rules said that the command runs. Empty for any other request."""
    if command and asked.action == command:
        return asked.folder or workspace
    first, _, rest = asked.action.partition(" || exit\n")  # of a command that is granted more
    with contextlib.suppress(ValueError):
        if command and rest == command and len(words := shlex.split(first)) == 2 and words[0] == "cd":
            return words[1]
    return ""
