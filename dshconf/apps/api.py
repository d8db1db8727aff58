"""The Python API. Overrides are as on the command line, and the first may be a config that Hydra composed."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable

from dshconf.agent import Agent, Result
from dshconf.apps.blocking import run_blocking
from dshconf.compose.plain import Setting, configured
from dshconf.kernel import Context
from dshconf.session.events import Event
from dshconf.toolbox import Output, Tool, ToolError
from dshconf.util.errors import ConfigError, Failure
from dshconf.world.base import World

__all__ = [
    "Agent", "ConfigError", "Context", "Event", "Failure", "Output", "Result", "Tool", "ToolError", "World",
    "agent_for", "arun", "run", "stream",
]  # fmt: skip


def agent_for(*overrides: Setting) -> Agent:
    """An agent for several turns: `async with agent_for("profile=minimal") as agent: await agent.run(...)`."""
    config, composer = configured(overrides)
    if "files" in config["app"]:
        raise ConfigError("the demo makes its own workspace, so it runs only from the command line")
    for key, unset in (("suite", None), ("trials", 1)):
        if config.tree.get(key, unset) != unset:
            raise ConfigError(f"{key}= asks for a sweep, and one agent would work in the workspace; use dshconf.sweep")
    return Agent(config, composer)


async def arun(task: str, *overrides: Setting, on_event: Callable[[Event], object] | None = None) -> Result:
    """Run one turn in a new agent."""
    if task and not task.strip():  # with no task at all, a resumed or forked turn runs on
        raise ConfigError("the task is empty")
    if inspect.iscoroutinefunction(on_event):
        raise TypeError("on_event must not be async; use `async for event in dshconf.stream(...)`")
    async with agent_for(*overrides) as agent:
        if on_event:
            agent.ctx.on(Event, on_event)
        return await agent.run(*await agent.expand(task))


def run(task: str, *overrides: Setting, on_event: Callable[[Event], object] | None = None) -> Result:
    """`arun` as a blocking call, which also works in a notebook."""
    return run_blocking(arun(task, *overrides, on_event=on_event))


async def stream(task: str, *overrides: Setting) -> AsyncIterator[Event]:
    """Run one turn and yield its events as they are logged. Closing the iterator cancels the turn."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    turn = asyncio.create_task(arun(task, *overrides, on_event=events.put_nowait))
    turn.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        await turn
    finally:
        turn.cancel()
        await asyncio.wait([turn])
