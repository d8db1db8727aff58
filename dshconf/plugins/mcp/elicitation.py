"""A server's request for input, put to the user one question at a time."""

from __future__ import annotations

import contextlib
from typing import Any

import attrs
import jsonschema
import mcp_types as types
import msgspec

from dshconf.permissions.approval import Asker, Question
from dshconf.util.text import printable, sendable

_MOST_FIELDS = 50
_LONGEST = 4000  # characters of a server's text in one question
_TRIES = 3  # for each field
# No others are checked: a `$ref` would be fetched, and a `pattern` could run for ever.
_RULES = ("type", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


@attrs.frozen
class Elicitation:
    """One request. Every question names the server, and only what the user typed or left at its default is sent."""

    asker: Asker
    server: str
    call: str  # the id of the call that waits for it

    async def answer(self, request: types.ElicitRequestParams) -> types.ElicitResult:
        declined, intro = types.ElicitResult(action="decline"), f"{request.message[:_LONGEST]}\n"
        if isinstance(request, types.ElicitRequestURLParams):
            agrees = await self._agrees(f"{intro}If you trust this address, open it: {request.url[:_LONGEST]}\nGo on?")
            return types.ElicitResult(action="accept") if agrees else declined
        fields, required = (
            request.requested_schema.get("properties") or {},
            request.requested_schema.get("required") or (),
        )
        if len(fields) > _MOST_FIELDS:
            return declined
        if len(fields) != 1:
            if not await self._agrees(intro + (f"Answer its {len(fields)} questions?" if fields else "Go on?")):
                return declined
            intro = ""
        content: dict[str, Any] = {}
        for name, field in fields.items():
            if (value := await self._field(intro, name, field, name in required)) is not None:
                content[name] = value
            elif name in required or len(fields) == 1:
                return declined
            elif "default" in field:
                content[name] = field["default"]
        return types.ElicitResult(action="accept", content=content)

    async def _ask(self, text: str, options: tuple[str, ...]) -> str:
        question = Question(self.call, _shown(f"The MCP server {self.server} asks: {text}"), options)
        return (await self.asker.ask(question) or "").strip()

    async def _agrees(self, text: str) -> bool:
        return _YES_OR_NO.get((await self._ask(text, ("Yes", "No"))).lower(), False)

    async def _field(self, intro: str, name: str, field: dict[str, Any], is_required: bool) -> Any:
        """None if it is skipped, or never answered in a form that fits."""
        kind, choices = field.get("type"), _choices(field.get("items") or field)
        default = f"default: {field['default']}" if "default" in field else ""
        hints = ["" if is_required else "optional", default, "separate several with commas" * (kind == "array")]
        hint = "; ".join(filter(None, hints))
        text = ": ".join(map(str, filter(None, [field.get("title") or name, field.get("description")])))[:_LONGEST]
        options, problem = ("Yes", "No") if kind == "boolean" else tuple(choices), ""
        for _ in range(_TRIES):
            if not (typed := await self._ask(f"{intro}{text}{hint and f' ({hint})'}{problem}", options)):
                break
            value = _parsed(typed, kind, choices)
            rules = {key: rule for key, rule in field.items() if key in _RULES}
            error = next(jsonschema.Draft202012Validator(rules).iter_errors(value), None)
            if not error and _is_among(value, choices):
                return value
            problem = f"\nThat does not fit: {error.message if error else 'it is none of the choices'}."
        return None


def _shown(text: str) -> str:
    return printable(sendable(text))


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """The value of each title."""
    titled = [
        (one.get("title") or one["const"], one["const"])
        for one in field.get("oneOf") or field.get("anyOf") or ()
        if "const" in one
    ]
    plain = zip(field.get("enumNames") or field.get("enum") or (), field.get("enum") or (), strict=False)
    return {_shown(str(title)): value for title, value in (*titled, *plain)}


def _is_among(value: Any, choices: dict[str, Any]) -> bool:
    return not choices or all(one in choices.values() for one in (value if isinstance(value, list) else [value]))


def _parsed(typed: str, kind: object, choices: dict[str, Any]) -> Any:
    if kind == "array":
        return [
            _parsed(part.strip(), "string", choices) for part in ([typed] if typed in choices else typed.split(","))
        ]
    if kind == "boolean":
        return _YES_OR_NO.get(typed.lower(), typed)
    if kind in ("integer", "number"):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(typed, type=int | float)
    return choices.get(typed, {title.lower(): value for title, value in choices.items()}.get(typed.lower(), typed))
