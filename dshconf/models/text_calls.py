"""Tool calls that a model wrote into its text, in its own markup, and that the server did not parse."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from dshconf.models.assembly import new_call_id
from dshconf.models.base import ModelError
from dshconf.session.events import AssistantMessage, Call, UserMessage
from dshconf.session.history import Request
from dshconf.util.text import sendable

_DSML = r"(?: ?[｜|]{0,2} ?DSML ?[｜|]{1,2} ?)"
_PREFIX = rf"(?:{_DSML}|\w{{1,20}}:)?"
_WRAPPER = rf"{_PREFIX}(?:(?i:tool_?calls?)|function_calls?|tool_use|tools|calls)"
_OPENER = (
    rf"</?{_DSML}[^<>]{{0,200}}>?|<{_PREFIX}(?:(?i:tool_?calls?)|function_calls?|tool_use)>"
    rf"|<{_PREFIX}(?:invoke|function_call) name=[^<>]{{0,200}}>|<\|(?:tool_call(?:_start)?|python_tag)\|?>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>\w+ to=(?=\w)|<tools>(?=\s*\{)"
    r"|<function=[^<>]{1,200}>|<[｜|]tool[▁_]calls?[▁_](?:section_)?begin[｜|]>|\[TOOL_CALLS\]"
)
_CODE = (
    r"^[ \t]*(?P<fence>`{3,}+|~{3,}+).*?(?:^[ \t]*(?P=fence)|\Z)|(?<!`)(?P<ticks>`{1,20}+)(?!`)[^\n]{1,2000}?(?P=ticks)"
)
_BARE = r'^(?=\{\s*"name"\s*:)'
_CODE_OR_OPENER = re.compile(rf"{_CODE}|(?P<opener>{_OPENER})|(?P<bare>{_BARE})", re.DOTALL | re.MULTILINE)
_BEGINS_A_CALL = re.compile(r"\s*(?:\Z|[<{\[])|\n?[\w.:-]+ ?(?:\Z|[\n<{\[(])")  # what follows an opener, unlike prose
_IS_A_CALL = re.compile(r'\s*(?:<[^<>]{0,40}(?:name=|function=|begin)|\[?\{\s*"|[\w.:-]+(?:\[ARGS\]|\{|<))')
_PROSE_AFTER = re.compile(r"(?:</[^<>]{1,40}>|\|>|[}\]])[.,;]?(?: \w[^<>{}\[\]]*)?(?<![>}\]])\Z")
_BEGINS_A_SENTENCE = re.compile(r"(?:\A|\n) {0,3}\Z|(?:[.!?…:。！？：]|</think>) ?\Z")
_INTRODUCES = re.compile(r"[:：][\s*_]*\Z|example|e\.g\.|markup|syntax|format\b|like (this|so)|例|格式", re.IGNORECASE)
_NAMES_MARKUP = re.compile("tool.?call|DSML", re.IGNORECASE)
_WRAPPERS = re.compile(rf"(?:\s+|</?{_WRAPPER}>)*+")
_NAME = r"""(?:=| +name=)["']?(?P<name>[^<>"'\s]+)["']?"""
_CALL = re.compile(rf"<{_PREFIX}(?:invoke|function(?:_call)?){_NAME} *>|(?P<bare>[\w.-]+)\s*(?=<arg_key>|</tool_call>)")
_CALL_END = re.compile(rf"\s*</{_PREFIX}(?:invoke|function(?:_call)?|tool_call)>")
_PARAMETER = re.compile(
    rf"""\s*<{_PREFIX}parameter{_NAME}(?: +string=["'](?P<string>true|false)["'])? *>"""
    rf"(?P<value>(?:(?!<{_PREFIX}parameter[ =]).)*?)</{_PREFIX}parameter>"
    r"|\s*<arg_key>(?P<key>[^<>]+)</arg_key>\s*<arg_value>(?P<text>(?:(?!<arg_key>).)*?)</arg_value>",
    re.DOTALL,
)
_MOST_OPENERS = 50  # of one reply that are looked at


@attrs.frozen
class _Markup:
    start: int
    calls: list[Call]  # empty unless all from `start` to the end of the text is whole calls
    stands_alone: bool  # nothing before it presents it as an example


def recover_calls(reply: AssistantMessage, request: Request, advice: str) -> None:
    """Move such calls from the reply's text to its calls. Raises `ModelError` if the model must be asked again.

    Markup that may be an example runs only if the model, having read `advice`, writes it again. A copy never runs.
    """
    schemas = {tool.name: tool.parameters for tool in request.tools}
    if not (schemas and (found := _find(reply.text, schemas))):
        return
    markup, last = reply.text[found.start :].strip(), request.messages[-1] if request.messages else None
    was_asked = isinstance(last, UserMessage) and last.text == advice
    is_copied = any(markup in said.text for said in request.messages if not isinstance(said, AssistantMessage))
    typed = (said for said in reversed(request.messages) if isinstance(said, UserMessage) and said.source == "user")
    is_doubtful = not found.stands_alone or _NAMES_MARKUP.search(next(typed, UserMessage("")).text)
    if is_copied and was_asked:
        return
    if not found.calls:
        problem = "that is incomplete, or that text follows"
    elif unknown := [call.name for call in found.calls if call.name.lower() not in map(str.lower, schemas)]:
        problem = f"to {unknown[0][:64]}, which is not offered"
    elif is_copied or (is_doubtful and not was_asked):
        problem = "that may be only an example"
    else:
        reply.text, reply.calls, reply.recovered = reply.text[: found.start].rstrip(), found.calls, markup
        return
    raise ModelError("bad_call", f"the reply's text holds a tool call {problem}: {' '.join(markup[:200].split())}")


def _find(text: str, schemas: Mapping[str, Any]) -> _Markup | None:
    """The first markup that is neither code nor a mention within a sentence."""
    if calls := _bare_calls(text, schemas):
        return _Markup(0, calls, True)
    openers = (found for found in _CODE_OR_OPENER.finditer(text) if found.lastgroup in ("opener", "bare"))
    for opener in itertools.islice(openers, _MOST_OPENERS):
        start, calls = opener.start(), []
        if not opener["opener"]:
            if calls := _bare_calls(text[start:], schemas):
                return _Markup(start, calls, False)
            continue
        with contextlib.suppress(ValueError, RecursionError):
            calls = list(_calls(text, start, schemas))
        is_first = bool(_BEGINS_A_SENTENCE.search(text, max(start - 10, 0), start))
        ends_the_text = _IS_A_CALL.match(text, opener.end()) and not _PROSE_AFTER.search(text[-2000:].rstrip())
        if calls or ends_the_text or (is_first and _BEGINS_A_CALL.match(text, opener.end())):
            return _Markup(start, calls, is_first and not _INTRODUCES.search(text, max(start - 300, 0), start))
    return None


def _bare_calls(text: str, schemas: Mapping[str, Any]) -> list[Call]:
    """Those of a reply that is only their JSON, as small local models write it. Any other JSON is an answer."""
    with contextlib.suppress(ValueError, RecursionError):
        calls = list(_calls(text, 0, schemas)) if text.lstrip().startswith(("{", "[")) else []
        return calls if all(call.name in schemas for call in calls) else []
    return []


def _calls(text: str, at: int, schemas: Mapping[str, Any]) -> Iterator[Call]:
    while (gap := _WRAPPERS.match(text, at)) and (at := gap.end()) < len(text):
        if text[at] in "{[":
            value, at = json.JSONDecoder(strict=False).raw_decode(text, at)
            yield from map(_json_call, value if isinstance(value, list) else [value])
            continue
        if not (head := _CALL.match(text, at)):
            raise ValueError
        name, at, arguments = head["name"] or head["bare"], head.end(), {}
        while parameter := _PARAMETER.match(text, at):
            key, at = parameter["name"] or parameter["key"].strip(), parameter.end()
            arguments[key] = _value(parameter, schemas.get(name, {}).get("properties", {}).get(key))
        if not (end := _CALL_END.match(text, at)):
            raise ValueError
        at = end.end()
        yield _call(name, arguments)


def _json_call(value: Any) -> Call:
    match value:
        case {"function": dict(inner)}:
            return _json_call(inner)
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given} if (
            "description" not in value  # which would make it a tool's definition
        ):
            if isinstance(arguments := json.loads(given) if isinstance(given, str) else given, dict):
                return _call(name, arguments)
    raise ValueError


def _value(parameter: re.Match[str], schema: Any) -> Any:
    """DSML says whether a value is text. Elsewhere the schema does, and the line ends around it are layout."""
    text = parameter["value"] or parameter["text"] or ""
    if parameter["string"]:
        return text if parameter["string"] == "true" else json.loads(text)
    if "parameter=" in parameter[0][: parameter[0].index(">")]:
        text = text.removeprefix("\n").removesuffix("\n")
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if options and not any("string" in str(option.get("type")) for option in options if isinstance(option, dict)):
        with contextlib.suppress(ValueError):
            return json.loads(text)
    return text


def _call(name: str, arguments: dict[str, Any]) -> Call:
    return Call(new_call_id(), sendable(name), sendable(json.dumps(arguments, ensure_ascii=False)))
