"""The default app: one turn for a task, or a chat on a terminal."""

from __future__ import annotations

import asyncio
import os
import signal
import sys

import attrs

from dshconf.agent import Agent, Result
from dshconf.apps.base import EXIT_STATUS, Launch, output_format, run_async
from dshconf.apps.cli.progress import SilenceLines, TaskProgress
from dshconf.apps.terminal import origin
from dshconf.models.base import Model
from dshconf.models.silence import Silence
from dshconf.session import codec
from dshconf.session.events import Event
from dshconf.util.errors import ConfigError
from dshconf.util.text import print_json, printable_json
from dshconf.world.base import World


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Run:
    """The default command: one task, or else the chat."""

    result_lines: int = attrs.field(default=6, validator=attrs.validators.gt(0))
    diff_lines: int = attrs.field(default=40, validator=attrs.validators.gt(0))
    recalled_steps: int = attrs.field(default=10, validator=attrs.validators.gt(0))
    notify_after: float | None = 10

    def run(self, launch: Launch) -> int:
        launch.operands()
        output = output_format(launch.config, "events")
        continues = launch.config["resume"] or launch.config["fork"]
        task = launch.task(may_be_empty=bool(continues))
        can_chat = output == "text" and sys.stdout.isatty()
        if task is None and not can_chat:
            raise ConfigError("the chat needs output=text and a terminal to draw on; or give task=TEXT")
        if task is None or (launch.opens_chat and can_chat and os.isatty(0)):
            return run_async(self._chat(launch, task))
        return run_async(self._once(launch, task))

    async def _chat(self, launch: Launch, first: str | None) -> int:
        from dshconf.apps.chat.app import Chat

        chat = Chat(launch, self.result_lines, self.diff_lines, self.recalled_steps, self.notify_after)
        if first:
            chat.submit(first)
        return await chat.run()

    async def _once(self, launch: Launch, task: str) -> int:
        output = launch.config["output"]
        progress = TaskProgress(self.result_lines, self.diff_lines) if output == "text" else None
        async with Agent(launch.config, launch.composer, {"progress": progress}) as agent:
            agent.ctx.need(Model).check()
            if sys.stderr.isatty():
                from dshconf.apps.cli.terminal_approver import TerminalApprover

                await agent.ctx.mount({"terminal_approver": TerminalApprover()})  # last, to see the config's own
            if progress and agent.log.inherited:
                progress.say(f"{origin(agent)} in {agent.ctx.need(World).workspace}", "dim")
            agent.ctx.on(Silence, SilenceLines(progress.say if progress else _say).hear)
            if output == "events":
                agent.ctx.on(Event, lambda event: print(printable_json(codec.encode(event)), flush=True))
            launch.stdin.forward(agent.steer)
            return EXIT_STATUS[(await _turn(agent, task, progress)).status]


def _say(text: str, _style: str) -> None:
    print(text, file=sys.stderr, flush=True)


async def _turn(agent: Agent, task: str, progress: TaskProgress | None) -> Result:
    loop, (text, images) = asyncio.get_running_loop(), await agent.expand(task)
    loop.add_signal_handler(signal.SIGINT, agent.cancel)
    try:
        result = await agent.run(text, images)
    finally:
        loop.remove_signal_handler(signal.SIGINT)
    if progress:
        progress.finish(result)
    elif agent.config["output"] == "json":
        print_json(result)
    return result
