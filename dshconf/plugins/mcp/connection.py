"""One server: started, asked for what it offers, called, and started again once it has gone."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import urlsplit

import attrs
import mcp_types as types
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from dshconf.kernel import Context
from dshconf.permissions.approval import Asker
from dshconf.plugins.mcp.deadline import Deadline
from dshconf.plugins.mcp.elicitation import Elicitation
from dshconf.plugins.mcp.launch import roots
from dshconf.plugins.mcp.mending import Mender, complaint
from dshconf.plugins.mcp.oauth import SignIn
from dshconf.plugins.mcp.servers import FileServer, Server
from dshconf.plugins.mcp.transports import Diagnosis, over_http, over_stdio
from dshconf.session.log import Log
from dshconf.util.threads import cancel_and_wait
from dshconf.util.version import __version__
from dshconf.world.base import World, unconfined

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it prints tracebacks, with URLs in them

T = TypeVar("T")

_CLOSE_SECONDS = 3
_SHORTEST_MASKED = 4
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class ServerError(Exception):
    """A request that failed. `kind` names one of the plugin's notes, and the text holds no credential."""

    def __init__(self, kind: str, problem: str = "", seconds: float = 0) -> None:
        super().__init__(problem or f"no answer in {seconds:g} s")
        self.kind, self.seconds = kind, seconds


@attrs.define(eq=False)
class Connection:
    """The link to one server, which is made when a request needs it."""

    name: str
    server: Server
    ctx: Context
    mender: Mender
    start_timeout: float
    timeout: float
    max_time: float
    stale: bool = True  # what it offers has to be listed
    renewals: int = 0  # how often the server has forgotten its session
    sign_in: SignIn | None = attrs.field(init=False)
    _diagnosis: Diagnosis = attrs.Factory(Diagnosis)
    _ended: asyncio.Event = attrs.Factory(asyncio.Event)
    _ready: asyncio.Future[Client | ServerError] | None = None
    _holders: dict[asyncio.Task[None], asyncio.Event] = attrs.Factory(dict)  # and what ends each
    _waiting: dict[Deadline, str] = attrs.Factory(dict)  # the open requests, and the id of each one's call
    _asking: asyncio.Lock = attrs.Factory(asyncio.Lock)

    def __attrs_post_init__(self) -> None:
        has_own = "authorization" in map(str.lower, self.server.headers) or urlsplit(self.server.url).username
        self.sign_in = SignIn(self.server) if self.server.url and not has_own else None

    @property
    def last_words(self) -> str:
        """The line of its stderr that most likely says what went wrong."""
        lines = self._diagnosis.stderr.decode(errors="replace").strip().split("\n")
        return self.masked(next((line for line in reversed(lines) if "Error" in line), lines[-1]))

    def reset(self) -> None:
        """The next request connects anew."""
        self._ended.set()
        self.stale = True

    async def close(self) -> None:
        for ended in self._holders.values():
            ended.set()
        if self.sign_in:
            await self.sign_in.close()
        if self._holders and self._ready and self._ready.done():
            await asyncio.wait(self._holders, timeout=_CLOSE_SECONDS)
        await cancel_and_wait(*self._holders)

    async def request(
        self, send: Callable[[Client, Deadline], Awaitable[T]], call: str = "", timeout: float | None = None
    ) -> T:
        """Raises `ServerError`. A request that was turned away for its session did not run, so it is sent again."""
        try:
            return await self._request(send, call, timeout or self.timeout)
        except ServerError as error:
            if error.kind != "forgotten":
                raise
        self.renewals += 1
        try:
            return await self._request(send, call, timeout or self.timeout)
        except ServerError as error:
            raise (ServerError("failed", str(error)) if error.kind == "forgotten" else error) from None

    async def _request(self, send: Callable[[Client, Deadline], Awaitable[T]], call: str, seconds: float) -> T:
        if self._ready is None or self._ended.is_set():
            self._diagnosis, self._ended, self._ready = Diagnosis(), asyncio.Event(), asyncio.Future()
            holder = asyncio.create_task(self._hold(self._ready, self._diagnosis, self._ended))
            self._holders[holder] = self._ended
            holder.add_done_callback(self._holders.pop)
        diagnosis, ended, deadline = self._diagnosis, self._ended, Deadline(seconds, max(seconds, self.max_time))
        if isinstance(client := await asyncio.shield(self._ready), ServerError):
            raise client
        self._waiting[deadline] = call
        try:
            async with deadline.running():
                return await send(client, deadline)
        except TimeoutError as error:
            raise ServerError("timeout", seconds=deadline.allowed) from error
        except Exception as error:  # whatever a server answers, the turn goes on
            kind = "failed"
            if isinstance(error, SessionNotFoundError):
                kind, self._ready = "forgotten", None if self._ended is ended else self._ready
                asyncio.get_running_loop().call_later(_CLOSE_SECONDS, ended.set)  # the others get their refusals first
            elif isinstance(error, ConnectionClosedError):
                kind = "lost"
                ended.set()
            raise ServerError(kind, self._explain(error, diagnosis)) from error
        finally:
            del self._waiting[deadline]

    async def _hold(
        self, ready: asyncio.Future[Client | ServerError], diagnosis: Diagnosis, ended: asyncio.Event
    ) -> None:
        """The SDK's client has to be entered and left by one task."""
        try:
            client = self._client(diagnosis, ended)
            async with asyncio.timeout(self.start_timeout) as timer, client, contextlib.AsyncExitStack() as stack:
                await _subscribe(client, stack)
                timer.reschedule(None)
                self.stale = True
                ready.set_result(client)
                await ended.wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(ServerError("unavailable", self._explain(error, diagnosis)))
        finally:
            ended.set()

    def _client(self, diagnosis: Diagnosis, ended: asyncio.Event) -> Client:
        if isinstance(self.server, FileServer) and self.server.problem:
            raise OSError(self.server.problem)
        if self.server.url:
            auth = self.sign_in.auth if self.sign_in else None
            transport = over_http(self.server, diagnosis, auth, self.ctx.need(Log).conceal)
        else:
            transport = over_stdio(self.name, self.server, self.ctx.need(World), diagnosis, ended)
        return Client(
            transport,
            client_info=types.Implementation(name="dshconf", version=__version__),
            message_handler=self._hear,
            list_roots_callback=self._roots,
            elicitation_callback=self._elicit,
            middleware=[self.mender],
            cache=None,
            validate_tool_results=False,
        )

    async def _hear(self, message: object) -> None:
        self.stale |= isinstance(message, _CHANGES)

    async def _roots(self, context: Any) -> types.ListRootsResult:
        folders = map(PurePosixPath, await roots(self.server, unconfined(self.ctx.need(World))))
        listed = [{"uri": folder.as_uri(), "name": folder.name} for folder in folders]
        return types.ListRootsResult.model_validate({"roots": listed})

    async def _elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        """A server may ask only while a call or a prompt waits for it, and no longer than that."""
        waiting = {deadline: call for deadline, call in self._waiting.items() if call}
        if not (waiting and (asker := self.ctx.get(Asker))):
            return types.ElicitResult(action="cancel")

        async def ask() -> types.ElicitResult:
            async with self._asking:
                return await Elicitation(asker, self.name, [*waiting.values()][-1]).answer(params)

        return await Deadline.paused(waiting, ask()) or types.ElicitResult(action="cancel")

    def _explain(self, error: BaseException, diagnosis: Diagnosis) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer in {self.start_timeout:g} s"
        if isinstance(error, AuthorizationRequiredError) and self.sign_in:
            self.sign_in.challenge = error.challenge
            status = diagnosis.cause.partition(";")[0] or "signed out"
            return f"{status}; sign in with /mcp login {self.name}, or check its headers"
        said = complaint(error) if isinstance(error, ValidationError) else str(error) or type(error).__name__
        if diagnosis.cause and not self.server.url:
            return diagnosis.cause
        return self.masked(f"{diagnosis.cause} ({said})" if diagnosis.cause else said)

    def masked(self, text: str) -> str:
        """One line without the server's address and credentials."""
        for secret in (self.server.url, *self.server.secrets()):
            if len(secret) >= _SHORTEST_MASKED:
                text = text.replace(secret, "[removed]")
        return " ".join(text.split())[:2000]


async def _subscribe(client: Client, stack: contextlib.AsyncExitStack) -> None:
    """Since the protocol of 2026, a server tells of changes only when asked to. An older one refuses."""
    can = client.server_capabilities
    tools, prompts, resources = (bool(kind and kind.list_changed) for kind in (can.tools, can.prompts, can.resources))
    if tools or prompts or resources:
        with contextlib.suppress(Exception):
            await stack.enter_async_context(
                client.listen(tools_list_changed=tools, prompts_list_changed=prompts, resources_list_changed=resources)
            )
