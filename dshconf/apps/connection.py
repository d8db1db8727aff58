"""The test of a model's key and endpoint, for `doctor` and for settings pages."""

from __future__ import annotations

from typing import Literal

import msgspec

from dshconf.kernel import Context
from dshconf.models.adapter import HttpModel, MissingKey
from dshconf.models.base import Model, ModelError
from dshconf.models.failures import http_error
from dshconf.models.listing import listed
from dshconf.session.config import Composer, Config
from dshconf.session.events import UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError, nearest

_REMEDIES = {
    "auth": "set a key that this provider accepts, in the variable that model.key_env names",
    "quota": "add credit to the account",
    "rate_limit": "wait, and try again",
    "server": "the trouble is at the provider's end; try again later",
    "transport": "check model.base_url, that the server is running, and the network or proxy",
}
_OTHERWISE = "check model.base_url and model.name"


class Check(msgspec.Struct, frozen=True):
    """The outcome of one check of the setup."""

    name: str
    status: Literal["ok", "note", "failed"]
    detail: str
    remedy: str = ""


async def check_connection(config: Config, composer: Composer, question: str = "", timeout: float = 15) -> list[Check]:
    """Asks the endpoint for its list of models, which is free. Only a `question` is put to the model."""
    async with Context() as ctx:
        try:
            ctx.provide(Config, config.anew())
            await ctx.mount({"plugins.log": Log(), "model": composer.build(config, "model")})
        except ConfigError as error:
            return [Check("model", "failed", str(error), "correct the model's settings")]
        model = ctx.need(Model)
        checks = [_key(model)]
        if isinstance(model, HttpModel):
            checks.append(await _endpoint(model, checks[0].status == "ok", timeout))
        if question and all(check.status != "failed" for check in checks):
            checks.append(await _reply(model, question))
        if isinstance(model, HttpModel):
            checks = [msgspec.structs.replace(c, detail=model.without_key(c.detail)) for c in checks]
    return checks


def _key(model: Model) -> Check:
    try:
        model.check()
    except MissingKey as error:
        return Check("key", "failed", f"{error.variable} is not set", f"export {error.variable}=...")
    except ConfigError as error:
        return Check("key", "failed", str(error), "set the key again")
    variable = model.key_env if isinstance(model, HttpModel) else None
    return Check("key", "ok", f"{variable} is set" if variable else "this model needs none")


async def _endpoint(model: HttpModel, has_key: bool, timeout: float) -> Check:
    try:
        answer = await model.fetch(model.url("/models").copy_merge_params(model.LISTING_QUERY), timeout)
    except ModelError as error:
        return _failed("endpoint", error)
    if answer.status in (401, 403) and not has_key:
        return Check("endpoint", "ok", f"{model.base_url} answers, and wants a key")
    if answer.status == 200:
        if answer.body.lstrip().startswith(b"<"):
            return Check("endpoint", "failed", f"{model.base_url} is a web page, not an API", _OTHERWISE)
        if (names := listed(answer.body)) is not None:
            return _listed(model, list(names))
    if answer.status in (200, 404, 405, 501):
        detail = f"{model.base_url} answers but lists no models, so the path, the key and the name are untested"
        return Check("endpoint", "note", detail, "`dshconf doctor ask=true` calls the model once")
    text = answer.body.decode(errors="replace")
    return _failed("endpoint", http_error(answer.status, text, answer.headers, model.base_url))


def _listed(model: HttpModel, names: list[str]) -> Check:
    if {model.name, f"{model.name}:latest"} & set(names):
        return Check("endpoint", "ok", f"{model.base_url} offers {model.name}")
    detail = f"{model.base_url} answers but does not list {model.name}"  # an alias may work all the same
    return Check("endpoint", "note", detail, f"check model.name; {nearest(model.name, names)}"[:300])


async def _reply(model: Model, question: str) -> Check:
    try:
        await model.complete(Request("", [], [UserMessage(question)]), lambda _: None)
    except ModelError as error:
        return _failed("reply", error)
    return Check("reply", "ok", f"{model.name} answered")


def _failed(name: str, error: ModelError) -> Check:
    return Check(name, "failed", str(error), _REMEDIES.get(error.kind, _OTHERWISE))
