"""Who may use the server.

The launch's token buys a cookie and a key, and data needs both. Browsers send cookies to every port of a host, the
agent's own servers included; the key lives in the page's storage, which no other port can read.
"""

from __future__ import annotations

import asyncio
import contextlib
import glob
import hmac
import secrets
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import attrs
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGERING = 2  # seconds, after which curl or a link opener has ended
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "worker-src 'self'; frame-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _is_in_a_command_line(text: str) -> bool:
    for path in glob.iglob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError):  # the process has ended
            if text.encode() in Path(path).read_bytes():
                return True
    return False


@attrs.define
class Access:
    """The secrets of one launch: the link's token, the cookie and the page's key."""

    cookie_name: str
    names: frozenset[str]  # that the Host header may hold
    announce: Callable[[str], None]  # shows the user the token that replaces an exposed one
    token: str = attrs.field(factory=secrets.token_urlsafe, repr=False)
    key: str = attrs.field(factory=secrets.token_urlsafe, repr=False)
    _cookie: str = attrs.field(factory=secrets.token_urlsafe, repr=False)

    def is_token(self, text: str) -> bool:
        return _same(text, self.token)

    def admit(self, response: Response) -> None:
        response.set_cookie(self.cookie_name, self._cookie, httponly=True, samesite="strict")
        asyncio.get_running_loop().call_later(_LINGERING, self._replace_if_exposed)

    def _replace_if_exposed(self) -> None:
        """A browser that a click has started keeps the link in its command line, which Landlock does not hide."""
        if _is_in_a_command_line(self.token):
            self.token = secrets.token_urlsafe()
            with contextlib.suppress(OSError):  # nobody reads the output any more
                self.announce(self.token)

    def has_cookie(self, request: Request) -> bool:
        return _same(request.cookies.get(self.cookie_name, ""), self._cookie)

    def signature(self, text: str) -> str:
        """Stands in for the key in the address of a frame, which can send no header."""
        return hmac.new(self.key.encode(), text.encode(errors="replace"), "sha256").hexdigest()

    def is_signed(self, text: str, signature: str) -> bool:
        return _same(signature, self.signature(text))


@attrs.frozen
class Guard:
    """Stands before every route."""

    app: ASGIApp
    access: Access
    most_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_kept = scope["path"].startswith("/static/") and message["status"] == 200
                headers["cache-control"] = "max-age=604800" if is_kept else "no-store"
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self.app
        await app(scope, receive, with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, host = request.headers, request.headers.get("host", "")
        if _name(host) not in self.access.names:
            return 403, "this server does not go by that host name"
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return 403, "requests from other sites are refused"
        if request.method == "GET" and not request.scope["path"].startswith("/api/"):
            return None  # the empty frame of the page, its scripts, and reports, which check their signature
        if not (self.access.has_cookie(request) and _same(headers.get("x-key", ""), self.access.key)):
            return 401, "open the link that dshconf printed in the terminal"
        if request.method != "GET":
            if "transfer-encoding" in headers or not headers.get("content-length", "").isdecimal():
                return 411, "a request must state its length"
            if int(headers["content-length"]) > self.most_bytes:
                return 413, f"that is over {self.most_bytes / 1e6:g} MB, the most that a message may hold"
        return None


def _name(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None
