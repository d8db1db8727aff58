"""The routes. A handler takes the manager and one struct, filled from the path, the query and the JSON body."""

from __future__ import annotations

import contextlib
import secrets
import typing
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from dshconf.apps.web.drawing import draw
from dshconf.apps.web.manager import SessionManager
from dshconf.apps.web.once import Outcomes
from dshconf.apps.web.screens import (
    branching,
    changes,
    composition,
    conversation,
    experiments,
    sessions,
    settings,
    start,
    sweeps,
    trajectory,
)
from dshconf.apps.web.stream import stream
from dshconf.models.adapter import MissingKey
from dshconf.plugins.notices import untaken_warnings
from dshconf.transcript import html
from dshconf.util.errors import Failure
from dshconf.util.text import sendable

Handler = Callable[[SessionManager, Any], Coroutine[Any, Any, str | dict[str, Any] | Response]]

_SCREENS: dict[str, Handler] = {
    "/": start.page,
    "/sessions": sessions.search,
    "/s/{session}": conversation.page,
    "/s/{session}/trajectory": trajectory.page,
    "/s/{session}/composition": composition.page,
    "/s/{session}/changes": changes.page,
    "/composition": composition.page,
    "/composition/{kind}": experiments.page,
    "/sweeps": sweeps.listing,
    "/sweeps/{name}": sweeps.page,
    "/settings": settings.page,
}
_READS: dict[str, Handler] = {
    "/folders": start.folders,
    "/s/{session}/older": conversation.older,
    "/s/{session}/commands": conversation.commands,
    "/s/{session}/settings": conversation.settings_form,
    "/s/{session}/rows": trajectory.rows,
    "/s/{session}/inspect": trajectory.inspect,
    "/s/{session}/request": trajectory.request,
    "/s/{session}/export": trajectory.export,
    "/s/{session}/fork": branching.fork_form,
    "/s/{session}/rewind": branching.rewind_form,
    "/s/{session}/files": changes.files,
    "/s/{session}/hunks": changes.hunks,
    "/s/{session}/rename": sessions.rename_form,
    "/s/{session}/delete": sessions.delete_form,
    "/experiments": sweeps.listing_parts,
    "/sweeps/{name}/parts": sweeps.parts,
    "/sweeps/{name}/resume": experiments.resume_form,
    "/sweeps/{name}/edit": sweeps.edit_form,
    "/sweeps/{name}/remove": sweeps.remove_form,
    "/settings/provider": settings.provider_form,
    "/settings/remove": settings.remove_form,
}
_ACTIONS: dict[str, Handler] = {
    "/stream": stream,
    "/defaults": start.defaults,
    "/sessions": start.begin,
    "/s/{session}/send": conversation.send,
    "/s/{session}/stop": conversation.stop,
    "/s/{session}/answer": conversation.answer,
    "/s/{session}/unqueue": conversation.unqueue,
    "/s/{session}/settings": conversation.change_settings,
    "/s/{session}/release": sessions.hand_over,
    "/s/{session}/rename": sessions.rename,
    "/s/{session}/delete": sessions.delete,
    "/s/{session}/dismiss": conversation.dismiss,
    "/s/{session}/fork": branching.fork,
    "/s/{session}/rewind": branching.rewind,
    "/composition": composition.result,
    "/experiments/command": experiments.command,
    "/experiments/estimate": experiments.estimate,
    "/experiments/start": experiments.start,
    "/sweeps": sweeps.add,
    "/sweeps/{name}/resume": experiments.start,
    "/sweeps/{name}/stop": experiments.stop,
    "/sweeps/{name}/report": sweeps.write_report,
    "/sweeps/{name}/edit": sweeps.edit,
    "/sweeps/{name}/remove": sweeps.remove,
    "/settings/key": settings.save_key,
    "/settings/provider": settings.save_provider,
    "/settings/default": settings.save_default,
    "/settings/remove": settings.remove,
    "/settings/test": settings.test,
}


def create_app(manager: SessionManager) -> Starlette:
    static = f"/static/{secrets.token_hex(8)}"  # browsers keep these files, so each launch has its own address for them

    async def frame(request: Request) -> Response:
        """The same for every screen, and without data: its script asks for the rest."""
        if request.url.hostname == "localhost" and (request.scope["server"] or [""])[0] == "127.0.0.1":
            # A command could listen on this port of ::1, which localhost also names, so no key is kept under that name.
            return RedirectResponse(request.url.replace(hostname="127.0.0.1"))
        admitted = manager.access.is_token(request.query_params.get("token", ""))
        status = 200 if admitted or manager.access.has_cookie(request) else 401
        response = HTMLResponse(draw("shell.page", static, manager.access.key if admitted else ""), status)
        if admitted:
            manager.access.admit(response)
        if status == 200 and (session := request.path_params.get("session")):
            response.background = BackgroundTask(read_ahead, session)
        return response

    async def read_ahead(session: str) -> None:
        """A long log is read while the browser starts the page."""
        with contextlib.suppress(Failure, OSError):  # the page's own request reports it
            manager.view(session)

    return Starlette(
        routes=[
            *(Route(path, frame) for path in _SCREENS),
            *(_route(manager, "GET", f"/api/screen{path}", handler) for path, handler in _SCREENS.items()),
            *(_route(manager, "GET", f"/api{path}", handler) for path, handler in _READS.items()),
            *(_route(manager, "POST", f"/api{path}", handler) for path, handler in _ACTIONS.items()),
            _route(manager, "GET", "/report/{signature}/{name}/{file:path}", sweeps.report),
            Route(f"{static}/transcript.css", lambda _: Response(html.stylesheet(), media_type="text/css")),
            Mount(static, StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
    )


def _route(manager: SessionManager, method: str, path: str, handler: Handler) -> Route:
    kind = list(typing.get_type_hints(handler).values())[1]
    outcomes = Outcomes()

    async def endpoint(request: Request) -> Response:
        id = request.headers.get("x-once", "")[:64]
        try:
            body = msgspec.json.decode(await request.body() or b"{}", type=dict[str, Any]) if method == "POST" else {}
            fields = {**request.query_params, **body, **request.path_params, "once": id}
            given = msgspec.convert(fields, kind, strict=False)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            return JSONResponse({"error": sendable(f"cannot read the request: {error}")}, 400)
        try:
            with untaken_warnings() as warnings:
                answer = await (outcomes.once(id, lambda: handler(manager, given)) if id else handler(manager, given))
        except MissingKey as error:
            return _refusal(f"that model has no key ({error.variable}); add one in Settings", warnings)
        except (Failure, OSError) as error:
            return _refusal(str(error), warnings)
        if isinstance(answer, Response):
            return answer
        return HTMLResponse(sendable(answer)) if isinstance(answer, str) else JSONResponse(answer)

    return Route(path, endpoint, methods=[method])


def _refusal(error: str, warnings: Iterable[str]) -> Response:
    """An agent that failed to open has no page for its warnings, and they may say why."""
    return JSONResponse({"error": sendable("\n".join([error, *(f"Warning: {text}" for text in warnings)]))}, 400)
