"""The protocol's methods, and the pipes that they are served on."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import acp
import attrs
from acp import RequestError, schema

from dshconf.apps.acp import content, sign_in
from dshconf.apps.acp.approver import EditorApprover
from dshconf.apps.acp.session import EditorSession, latest_log
from dshconf.apps.acp.settings import Settings
from dshconf.apps.acp.updates import UpdateSender
from dshconf.apps.base import Launch
from dshconf.models.adapter import MissingKey
from dshconf.session import store
from dshconf.session.config import Config, with_secrets
from dshconf.session.overrides import extended
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import find_key
from dshconf.util.streams import TOO_LONG, BoundedLines
from dshconf.util.text import LONGEST_MESSAGE
from dshconf.util.version import __version__

_INVALID, _FAILED, _NOT_FOUND, _SIGN_IN = -32602, -32603, -32002, -32000
_PAGE = 100  # sessions
_AFTER_REPLY = 0.05  # seconds; an editor drops updates of a session whose id it has not been told yet

Servers = Sequence[object] | None


async def serve_stdio(settings: Settings, launch: Launch) -> None:
    reader, writer = await acp.stdio_streams(limit=LONGEST_MESSAGE)
    with open(os.devnull, "rb") as nothing:  # the protocol has copies; no plugin or child can reach them
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    await Server(settings, launch).serve(lines := BoundedLines(reader), writer)
    if lines.overran:
        raise Failure(f"the editor sent {TOO_LONG}")


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except MissingKey as error:
        raise RequestError(_SIGN_IN, f"There is no API key. {sign_in.advice(error.variable)}") from error
    except sign_in.SignInNeeded as error:
        raise RequestError(_SIGN_IN, str(error)) from error
    except (Failure, OSError) as error:
        raise RequestError(_INVALID if isinstance(error, ConfigError) else _FAILED, str(error)) from error


@attrs.define(eq=False)
class Server:
    """The agent's side of the protocol. Its public methods are the requests that an editor can make."""

    settings: Settings
    launch: Launch
    sessions: dict[str, EditorSession] = attrs.Factory(dict)
    _client: acp.Client = attrs.field(init=False)
    _has_forms: bool = False

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Until the editor closes the input."""
        try:
            await acp.run_agent(cast(acp.Agent, self), writer, reader)
        finally:
            await asyncio.gather(*(session.conversation.close() for session in self.sessions.values()))

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        asking = client_capabilities and client_capabilities.elicitation
        self._has_forms = bool(asking and asking.form)
        able = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": bool(self.settings.mcp)},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(able),
            agent_info=schema.Implementation(name="dshconf", version=__version__),
            auth_methods=[self._sign_in(client_capabilities)] if self._key_variable else [],
        )

    @property
    def _key_variable(self) -> str | None:
        return cast(str | None, self.launch.config["model"].get("key_env"))

    def _sign_in(self, able: schema.ClientCapabilities | None) -> schema.TerminalAuthMethod | schema.AuthMethodAgent:
        if able and able.auth and able.auth.terminal:
            return schema.TerminalAuthMethod(id=sign_in.METHOD, name="Enter an API key", args=[sign_in.LOGIN])
        return schema.AuthMethodAgent(id=sign_in.METHOD, name="API key", description=sign_in.advice(self._key_variable))

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """It only confirms that the key is there by now."""
        with _refusing():
            if method_id != sign_in.METHOD:
                raise ConfigError(f"there is no way to sign in called {method_id!r}")
            if (variable := self._key_variable) and not find_key(variable):
                raise MissingKey(variable)
        return schema.AuthenticateResponse()

    async def new_session(self, cwd: str, mcp_servers: Servers = None, **_: Any) -> schema.NewSessionResponse:
        with _refusing():
            overrides = extended(
                self.launch.composer, self.launch.config, self.launch.config.args, [f"workspace={cwd}"]
            )
            session = await self._open(self._compose(overrides, cwd), mcp_servers)
        return schema.NewSessionResponse(session_id=session.updates.session, **session.choices())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Servers = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        return schema.ResumeSessionResponse(**(await self._reopen(session_id, cwd, mcp_servers)).choices())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        session = await self._reopen(session_id, cwd, mcp_servers)
        session.updates.replay(session.agent.log.events)
        session.report_usage()
        await session.updates.flush()
        return schema.LoadSessionResponse(**session.choices())

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if not (cursor or "0").isdecimal():
            raise RequestError(_INVALID, "that cursor is not one of this agent's")
        start, here = int(cursor or 0), cwd and os.path.realpath(cwd)
        found = (e for e in store.entries() if e.started and not e.is_subagent and here in (None, e.workspace))
        page = [
            schema.SessionInfo(
                session_id=entry.id,
                cwd=cwd or entry.workspace,
                title=entry.title,
                updated_at=datetime.datetime.fromtimestamp(entry.updated, datetime.UTC).isoformat(),
            )
            for entry in itertools.islice(found, start, start + _PAGE)
        ]
        return schema.ListSessionsResponse(sessions=page, next_cursor=str(start + _PAGE) if next(found, None) else None)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.pop(session_id, None):
            await session.conversation.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _refusing():
            await self._session(session_id).set_mode(mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._session(session_id)
        with _refusing():
            if config_id not in ("mode", "model"):
                raise ConfigError(f"there is no option {config_id!r}; choose from: mode, model")
            await (session.set_mode if config_id == "mode" else session.set_model)(str(value))
        return schema.SetSessionConfigOptionResponse(config_options=session.choices()["config_options"])

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _refusing():
            reason = await self._session(session_id).prompt(*content.message(prompt, self.settings))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            session.cancel()

    def _session(self, id: str) -> EditorSession:
        if id not in self.sessions:
            raise RequestError(_NOT_FOUND, f"the session {id!r} is not open")
        return self.sessions[id]

    def _compose(self, overrides: Sequence[str], cwd: str) -> Config:
        if not os.path.isabs(cwd):
            raise ConfigError(f"cwd must be an absolute path, not {cwd!r}")
        return self.launch.composer.compose([*overrides, f"workspace={cwd}"])

    async def _open(self, config: Config, servers: Servers, id: str = "") -> EditorSession:
        approver = EditorApprover(UpdateSender(self._client, self.settings.kinds, id), self._has_forms)
        usable = content.mcp_servers(servers or ()) if self.settings.mcp else {}
        session = EditorSession(self.settings, self.launch.composer, approver, usable)
        await session.conversation.open(config)
        await session.list_models(ask=False)
        self.sessions[session.updates.session] = session
        asyncio.get_running_loop().call_later(_AFTER_REPLY, self._announce, session.updates.session)
        return session

    def _announce(self, id: str) -> None:
        if (session := self.sessions.get(id)) and session.conversation.is_open:
            session.announce()
            session.conversation.mention_project()

    async def _reopen(self, id: str, cwd: str, servers: Servers) -> EditorSession:
        """With its recorded settings. This command line only supplies the secrets that the log lacks."""
        with _refusing():
            if not re.fullmatch(r"[\w-]+", id):
                raise ConfigError(f"{id!r} is not the id of a session")
            config = self._compose([f"resume={latest_log(id)}"], cwd)
            await self.close_session(id)
            return await self._open(with_secrets(config, [self.launch.config.tree]), servers, id)
