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
    r"^[ \t]*(?P<fence>`{3,}+|~{3,}+)(?P<block>.*?)(?:^[ \t]*(?P=fence)|(?P=fence)$)"
    r"|(?<!`)(?P<ticks>`{1,20}+)(?!`)[^\n]{1,2000}?(?P=ticks)"
)
_IMPROVISED = re.compile(r"(?:\[|print\(|<)?(?P<name>[\w.-]{1,99}+)(?:\(\s*+|>\s*+<)(?P<key>\w++) ?[=>]")
_BARE = rf'^(?=\[?\{{\s*"(?:name|type|function)"\s*:|{_IMPROVISED.pattern})'
_CODE_OR_OPENER = re.compile(rf"{_CODE}|(?P<opener>{_OPENER})|(?P<bare>{_BARE})", re.DOTALL | re.MULTILINE)
_BEGINS_A_CALL = re.compile(r"\s*(?:\Z|[<{\[])|\n?[\w.:-]+ ?(?:\Z|[\n<{\[(])")  # what follows an opener, unlike prose
_IS_A_CALL = re.compile(r'\s*(?:<[^<>]{0,40}(?:name=|function=|begin)|\[?\{\s*"|[\w.:-]+(?:\[ARGS\]|\{|<))')
_PROSE_AFTER = re.compile(r"(?:</[^<>]{1,40}>|\|>|[}\]])[.,;]?(?: \w[^<>{}\[\]]*)?(?<![>}\]])\Z")
_BEGINS_A_SENTENCE = re.compile(r"(?:\A|\n) {0,3}\Z|(?:[.!?…:。！？：]|</think>) ?\Z")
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


def recover_calls(reply: AssistantMessage, request: Request, advice: str) -> None:
    """Make calls of a reply that is nothing else. Raises `ModelError` if the model must be asked again.

    Words beside a call may announce it, show it or decline it, so such a call never runs. Nor does a copy. What may
    be an answer is accepted once the model has read `advice`. The toolbox repairs or refuses the tools' names.
    """
    if not (schemas := {tool.name.lower(): tool.parameters for tool in request.tools}):
        return
    last = request.messages[-1] if request.messages else None
    was_asked = isinstance(last, UserMessage) and last.text == advice
    if not (found := _find(reply.text, schemas)):
        if not was_asked and (doubtful := _call_or_answer(reply.text, schemas) or _thought(reply.reasoning, schemas)):
            raise _unusable("that may not be meant as one", doubtful)
        return
    before, markup = reply.text[: found.start], reply.text[found.start :].strip()
    is_copied = any(markup in said.text for said in request.messages if not isinstance(said, AssistantMessage))
    typed = (said for said in reversed(request.messages) if isinstance(said, UserMessage) and said.source == "user")
    if is_copied and was_asked:
        return
    if not found.calls:
        raise _unusable("that cannot be read, or that text follows", markup)
    if before.strip() and not before.rstrip().endswith("</think>"):
        raise _unusable("after other text", markup)
    if is_copied or (not was_asked and _NAMES_MARKUP.search(next(typed, UserMessage("")).text)):
        raise _unusable("that may be only an example", markup)
    reply.text, reply.calls, reply.recovered = before.rstrip(), found.calls, markup


def _unusable(problem: str, markup: str) -> ModelError:
    return ModelError("bad_call", f"the reply's text holds a tool call {problem}: {' '.join(markup[:200].split())}")


def _find(text: str, schemas: Mapping[str, Any]) -> _Markup | None:
    """The first markup that is neither code nor a mention within a sentence."""
    if calls := _bare_calls(text, schemas):
        return _Markup(0, calls)
    openers = (found for found in _CODE_OR_OPENER.finditer(text) if found.lastgroup in ("opener", "bare"))
    openers = (found for found in openers if not found["name"] or _schema(found["name"], schemas))
    for opener in itertools.islice(openers, _MOST_OPENERS):
        start = opener.start()
        if not opener["opener"]:
            if (calls := _bare_calls(text[start:], schemas)) or _is_improvised(text[start:], schemas):
                return _Markup(start, calls)
            continue
        is_first = bool(_BEGINS_A_SENTENCE.search(text, max(start - 10, 0), start))
        ends_the_text = _IS_A_CALL.match(text, opener.end()) and not _PROSE_AFTER.search(text[-2000:].rstrip())
        calls = _whole_calls(text[start:], schemas)
        if calls or ends_the_text or (is_first and _BEGINS_A_CALL.match(text, opener.end())):
            return _Markup(start, calls)
    return None


def _call_or_answer(text: str, schemas: Mapping[str, Any]) -> str:
    """A call in a closing code block, or JSON that gives a tool's arguments under another name."""
    blocks = [found for found in _CODE_OR_OPENER.finditer(text) if found["fence"]]
    if blocks and not text[blocks[-1].end() :].strip():
        label, _, code = blocks[-1]["block"].partition("\n")
        is_alone = not text[: blocks[-1].start()].strip()
        is_a_call = _bare_calls(code, schemas) or (is_alone and _whole_calls(code, schemas) and code.startswith("<"))
        return code if is_a_call or (label.strip() == "tool_code" and _is_improvised(code, schemas)) else ""
    given = [set(json.loads(call.arguments)) for call in _whole_calls(text, schemas)]
    taken = [(set(schema.get("required", ())), set(schema.get("properties", ()))) for schema in schemas.values()]
    return text if any(keys and required <= keys <= known for keys in given for required, known in taken) else ""


def _thought(reasoning: str, schemas: Mapping[str, Any]) -> str:
    """A whole call that ends the reasoning, where servers do not look for one."""
    found = _find(reasoning, schemas) if reasoning.rstrip().endswith(">") else None
    return reasoning[found.start :] if found and found.calls else ""


def _schema(name: str, schemas: Mapping[str, Any]) -> Any:
    """That of the tool with this name, in any case or namespace."""
    return schemas.get(name.lower().rpartition(".")[2])


def _is_improvised(text: str, schemas: Mapping[str, Any]) -> bool:
    """Whether the text is a call in Python's notation, or in tags named after the tool and its parameters."""
    head = _IMPROVISED.match(text)
    schema = head and text.rstrip().endswith((")", ")]", f"</{head['name']}>")) and _schema(head["name"], schemas)
    return bool(head and schema and head["key"] in schema.get("properties", ()))


def _bare_calls(text: str, schemas: Mapping[str, Any]) -> list[Call]:
    """Those of a reply that is only their JSON, as small local models write it. Any other JSON is an answer."""
    calls = _whole_calls(text, schemas) if text.lstrip().startswith(("{", "[")) else []
    return calls if all(_schema(call.name, schemas) is not None for call in calls) else []


def _whole_calls(text: str, schemas: Mapping[str, Any]) -> list[Call]:
    try:
        return list(_calls(text, schemas))
    except (ValueError, RecursionError):
        return []


def _calls(text: str, schemas: Mapping[str, Any]) -> Iterator[Call]:
    at = 0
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
            arguments[key] = _value(parameter, (_schema(name, schemas) or {}).get("properties", {}).get(key))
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
