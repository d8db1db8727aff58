"""`dshconf web`: serve the web UI until Ctrl-C."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import html
import ipaddress
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator

import attrs
import uvicorn

from dshconf.apps.base import Launch, run_async
from dshconf.apps.cli.export import Format
from dshconf.apps.web.access import Access, Guard
from dshconf.apps.web.drawing import warm
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.routes import create_app
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import private_folder, write_private


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `run_async` has them, since the agents must close before the streams can


@attrs.frozen(kw_only=True)
class Web:
    """The `web` command. `conf/app/web.yaml` explains its settings."""

    port: int = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.le(65535)])
    host: str
    public_names: list[str]
    browser: bool
    idle: float = attrs.field(validator=attrs.validators.gt(0))
    megabytes: float = attrs.field(validator=attrs.validators.gt(0))
    placeholder: str
    formats: dict[str, Format]

    def run(self, launch: Launch) -> int:
        launch.operands()
        for key in ("task", "task_file", "resume", "fork"):
            if launch.config[key]:
                raise ConfigError(f"{key}= does not go with the web UI; start, continue and fork sessions in the page")
        gc.set_threshold(50_000)  # reading a long log makes many objects, and no garbage
        with self._listen() as listener:
            run_async(self._serve(launch, listener))
        return 0

    def _listen(self) -> socket.socket:
        try:
            family, *_, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[0]
            if not (ipaddress.ip_address(address[0]).is_loopback or self.public_names):
                raise ConfigError(
                    f"host={self.host} lets other machines reach the agent, over plain HTTP. "
                    "If you mean that, add 'public_names=[NAME]' with the name or address that they use"
                )
            listener = socket.create_server(address, family=family)
        except socket.gaierror as error:
            raise ConfigError(f"host={self.host}: {error.strerror}") from error
        except OSError as error:
            why = os.strerror(error.errno or 0).lower()
            raise Failure(f"cannot listen on {self.host}:{self.port}: {why}; choose another with port=N") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    async def _serve(self, launch: Launch, listener: socket.socket) -> None:
        address, port = listener.getsockname()[:2]
        name = self.public_names[0] if self.public_names else address
        base = f"http://{f'[{name}]' if ':' in name else name}:{port}/?token="
        access = Access(
            f"dshconf-{port}",
            frozenset(map(str.lower, ["localhost", "127.0.0.1", "::1", name, *self.public_names])),
            lambda token: print(f"A process shows the link to others, so it is now {base}{token}", flush=True),
        )
        manager = SessionManager(launch, access, self.idle, self.placeholder, self.formats)
        guarded = Guard(create_app(manager), access, int(self.megabytes * 1e6))
        settings = uvicorn.Config(
            guarded, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False,
            server_header=False, timeout_graceful_shutdown=2,
        )  # fmt: skip
        server = _Server(settings)
        serving = asyncio.create_task(server.serve([listener]))
        print(f"dshconf is at {base}{access.token}", flush=True)
        with _opened(base + access.token, port) if self.browser and _has_screen() else contextlib.nullcontext():
            try:
                warm()
                gc.freeze()  # a full collection would stall every stream to walk the libraries
                await manager.reopen_scheduled()
                await asyncio.shield(serving)
            finally:
                server.should_exit = True
                await manager.close()
                await serving


def _has_screen() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


@contextlib.contextmanager
def _opened(link: str, port: int) -> Iterator[None]:
    """Commands can read a browser's command line, so it gets a file that the sandbox hides, not the link."""
    path = private_folder() / f"open-{port}.html"
    write_private(path, f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
