"""Sign-in to an HTTP server. The SDK runs OAuth; the tokens are kept in the state folder, which the sandbox hides."""

from __future__ import annotations

import asyncio
import os
import re
import sys
import threading
import webbrowser
from collections.abc import Callable
from urllib.parse import urlsplit

import attrs
import httpx2
from mcp.client import oauth

from dshconf.plugins.mcp.servers import Server
from dshconf.plugins.mcp.transports import bound_body
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import home

_BROWSER_SECONDS = 600


@attrs.define(eq=False)
class SignIn:
    """One server's tokens. They are used and renewed unasked, but only `begin` ever opens a browser."""

    server: Server
    challenge: oauth.Challenge | None = None  # the server's last demand, which may name more scopes
    flow: asyncio.Task[None] | None = None  # waits for the browser
    auth: oauth.UserAuth = attrs.field(init=False)
    _listener: str = ""  # the loopback address at which the flow waits
    _issuer: str = ""

    def __attrs_post_init__(self) -> None:
        self._issuer = self.server.oauth.issuer
        self.auth = self._auth(self._settings)

    def _auth(self, settings: oauth.ServerSettingsLookup | None) -> oauth.UserAuth:
        app = oauth.OAuthApp(
            "dshconf",
            store=oauth.FileOAuthStore(home() / "mcp-oauth", encryption_key=None),
            server_settings=settings,
            http_client_factory=lambda: httpx2.AsyncClient(
                trust_env=not self.server.is_local, event_hooks={"response": [bound_body]}
            ),
        )
        return app.auth(self.server.url, user_id="local")

    async def _settings(self, *_: object) -> oauth.ServerSettings:
        given, client = self.server.oauth, None
        if given.client_id:
            self._issuer = self._issuer or (await self._auth(None).discover()).authorization_server.issuer
            secret = given.client_secret or None
            client = oauth.RegisteredClient(issuer=self._issuer, client_id=given.client_id, client_secret=secret)
        return oauth.ServerSettings(
            client=client,
            scopes=(given.scopes.split() if isinstance(given.scopes, str) else given.scopes) or None,
            redirect_uri=f"http://localhost:{given.callback_port}/callback" if given.callback_port else None,
            allow_fixed_redirect_uri=bool(given.callback_port),
        )

    async def begin(self, on_end: Callable[[str], None]) -> str:
        """Gives the address at which the user signs in. Later, `on_end` gets what went wrong, if anything."""
        await self.close()
        address = asyncio.Future[str]()

        async def open_url(start: str) -> None:
            self._listener = start
            address.set_result((await _visit(start)).headers["location"])
            if sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
                threading.Thread(target=webbrowser.open, args=[start], daemon=True).start()

        async def authorize() -> None:
            problem = ""
            try:
                await oauth.authorize_in_browser(self.auth, self.challenge, open_url=open_url, timeout=_BROWSER_SECONDS)
            except oauth.PreRegistrationRequiredError:
                problem = "it registers no new clients, so give the id of yours as its oauth.client_id"
            except Exception as error:  # whatever a server answers, the session goes on
                problem = str(error) or type(error).__name__
            if address.done():
                on_end(problem)
            else:
                address.set_exception(Failure(problem))

        self.flow = asyncio.create_task(authorize())
        return await address

    async def finish(self, address: str) -> None:
        """Take the address at which a browser on another machine ended. Its host is not used."""
        if not self.flow or self.flow.done():
            raise ConfigError("no sign-in is under way")
        path = re.sub(r"^https?://[^/]*/?", "", address)
        if (await _visit(f"http://{urlsplit(self._listener).netloc}/{path}")).status_code != 200:
            raise ConfigError("that is not the address at which this sign-in ended")
        await asyncio.wait([self.flow])

    async def close(self) -> None:
        if self.flow:
            self.flow.cancel()
            await asyncio.wait([self.flow])


async def _visit(loopback: str) -> httpx2.Response:
    async with httpx2.AsyncClient(trust_env=False) as http:
        return await http.get(loopback)
