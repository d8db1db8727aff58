"""An editor: the protocol SDK's client, talking to the server."""

import asyncio
import contextlib
import os
import socket
import sys

import acp
from acp import schema

from dshconf.apps.acp.server import Server
from dshconf.apps.base import Launch
from dshconf.compose.composer import HydraComposer


def text(words):
    return schema.TextContentBlock(text=words)


class Editor:
    def __init__(self):
        self.updates, self.asked, self.verdicts = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if not self.verdicts:
            await asyncio.Event().wait()
        kind = self.verdicts.pop(0)
        picked = next(option for option in options if kind in (option.kind, option.option_id))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=picked.option_id))

    async def create_elicitation(self, message, mode, **_):
        return schema.AcceptElicitationResponse(content={"answer": f"blue, to {message}"})

    async def new(self, workspace, servers=()):
        made = await self.agent.new_session(cwd=str(workspace), mcp_servers=list(servers))
        self.session = made.session_id
        return made

    async def say(self, *blocks):
        blocks = [text(block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=blocks)).stop_reason

    async def refusal(self, request):
        try:
            await request
        except acp.RequestError as error:
            return str(error)
        raise AssertionError("it was not refused")

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self, kind="agent_message_chunk"):
        return "".join(getattr(update.content, "text", "<image>") for update in self.of(kind))

    def cards(self):
        """Each tool call with its updates applied."""
        cards = {}
        for update in self.updates:
            if update.session_update.startswith("tool_call"):
                assert (update.tool_call_id in cards) == (update.session_update == "tool_call_update")
                cards.setdefault(update.tool_call_id, {}).update(update.model_dump(exclude_none=True))
        return list(cards.values())


@contextlib.asynccontextmanager
async def in_this_process(editor, words):
    composer = HydraComposer(projects=True)
    config = composer.compose(["acp", *words])
    ours, theirs = [await asyncio.open_connection(sock=end, limit=1 << 24) for end in socket.socketpair()]
    serving = asyncio.create_task(Server(composer.build(config, "app"), Launch(config, composer, [])).serve(*theirs))
    agent = acp.connect_to_agent(editor, ours[1], ours[0], use_unstable_protocol=True)
    try:
        yield agent, None
    finally:
        await agent.close()
        ours[1].close()
        await serving
        theirs[1].close()


def as_a_command(editor, words):
    argv = [sys.executable, "-P", "-m", "dshconf", "acp", *words]
    return acp.spawn_agent_process(editor, *argv, env=os.environ, transport_kwargs={"stderr": None})


@contextlib.asynccontextmanager
async def editing(*words, forms=False, start=in_this_process):
    editor = Editor()
    async with start(editor, words) as (editor.agent, editor.process), asyncio.timeout(300):
        able = schema.ClientCapabilities.model_validate({"elicitation": {"form": {}}} if forms else {})
        await editor.agent.initialize(protocol_version=1, client_capabilities=able)
        yield editor
