"""The rows of a dsh log as our events."""

from __future__ import annotations

import sys
from pathlib import Path

import attrs
import msgspec

from dshconf.session import codec, trust
from dshconf.session import events as log
from dshconf.session.config import Config
from dshconf.session.log import new_id
from dshconf.transcript.dsh.reader import Row, attachment, read
from dshconf.util.errors import Failure

# What these say is in other rows too.
_REDUNDANT = {
    "agent/inbox/spliced", "assistant/attempt", "assistant/chunk", "compaction/end", "compaction/prune",
    "compaction/start", "llm/retry-started", "reasoning-chunks", "request/context", "session/title", "text-chunks",
    "tool-call-chunks", "tool/call",
}  # fmt: skip
_ENDINGS: dict[str, tuple[log.Status, str]] = {
    "completed": ("completed", ""),
    "max-tokens": ("limit", "output"),
    "error": ("failed", "error"),
    "blocked": ("failed", "blocked"),
}


@attrs.define
class Importer:
    """Turns the events of a dsh session into ours."""

    path: Path
    notes: dict[str, str]  # `missing_image` and `no_output`
    events: list[log.Event] = attrs.Factory(list)
    header: log.Header = attrs.Factory(lambda: log.Header("", []))  # the latest prompt and tools
    warnings: list[str] = attrs.Factory(list)
    _time: float = 0.0
    _turns: int = 0
    _steps: int = 0
    _step_is_due: bool = False  # dsh starts a step before its input is logged, and we start it after
    _logged_header: tuple[str, list[log.ToolSpec]] | None = None
    _visible: dict[int, int] = attrs.Factory(dict)  # the model's messages in order: dsh's seq, and ours
    _asked: dict[str, log.ApprovalAsked] = attrs.Factory(dict)

    def load(self, config: Config) -> log.SessionStart:
        """Fill `events` with a new session that has this config."""
        start = log.SessionStart(log.FORMAT, new_id(), config.saved(), [*map(str, config.folders)])
        trust.sign(start)
        for number, row in read(self.path).items():
            try:
                if self.events:
                    self._add(row)
                else:
                    self._time, start.parent = row["createdAt"] / 1000, log.Parent(row["id"], 0, "import")
                    self._emit(start)
            except (LookupError, TypeError, AttributeError, ValueError, OverflowError, *codec.UNREADABLE) as error:
                raise Failure(f"{self.path} has a malformed {row['type']} at line {number}: {error!r}") from error
        self._start_step()
        return start

    def _emit(self, event: log.Event) -> int:
        event.seq, event.time = len(self.events), self._time
        codec.decode(codec.encode(event))  # checks the type of every field
        self.events.append(event)
        return event.seq

    def _start_step(self) -> None:
        if not self._step_is_due:
            return
        if (latest := (self.header.system, self.header.tools)) != self._logged_header:
            self._logged_header = latest
            self._emit(log.Header(*latest))
        self._steps, self._step_is_due = self._steps + 1, False
        self._emit(log.StepStart(self._steps))

    def _add(self, row: Row) -> None:
        kind, data = row["type"], row.get("data", {})
        if kind in _REDUNDANT:
            return
        if kind in ("assistant/message", "llm/retry", "step/end", "turn/end"):
            self._start_step()
        self._time = row["time"] / 1000
        match kind:
            case "turn/start":
                self._turns += 1
                self._emit(log.TurnStart(self._turns))
            case "turn/end":
                status, cause = _ENDINGS.get(data["reason"]["kind"], ("interrupted", ""))
                self._emit(log.TurnEnd(status, cause, data["reason"].get("error", {}).get("message", "")))
            case "step/start" | "step/end":
                self._step_is_due = kind == "step/start"
            case "request/header":
                tools = msgspec.convert(data["header"].get("tools", []), list[log.ToolSpec])
                for tool in tools:
                    msgspec.convert(tool.parameters.get("properties", {}), dict)
                self.header = log.Header(msgspec.convert(data["header"].get("system", self.header.system), str), tools)
            case "system/message":
                self.header = log.Header(self._content(data["message"])[0], self.header.tools)
            case "user/message":
                text, images = self._content(data)
                self._message(row, log.UserMessage(text, _source(data), images))
            case "assistant/message":
                self._message(row, self._reply(data))
            case "tool/result":
                self._message(row, self._result(data["message"]))
            case "llm/retry":
                failure = data["failure"]
                code, wait = failure["code"].lower(), data["delayMs"] / 1000
                self._emit(log.AttemptFailed(data["retry"], code, failure["message"], wait))
            case "compaction/summary":
                self._emit(log.Spend("summary", _usage(data)))
            case "approval/asked":
                asked = log.ApprovalAsked(data.get("callId", ""), data["toolName"], data.get("reason", ""))
                self._asked[data["id"]] = asked
                self._emit(asked)
            case "approval/decided":
                asked, outcome = self._asked[data["id"]], data["outcome"]
                self._emit(log.ApprovalDecided(asked.call, asked.action, outcome.startswith("allowed"), "dsh"))
            case _:
                self._keep(row)
        if row.get("surfaceOp") == "append" and self._visible:  # a change of prompt or tools can end a summary's span
            self._visible.setdefault(row["seq"], next(reversed(self._visible.values())))

    def _keep(self, row: Row) -> None:
        self._emit(log.Extension({"type": f"dsh/{row['type']}", "data": row.get("data")}))

    def _message(self, row: Row, message: log.Message) -> None:
        if not (span := _span(row)):
            self._visible[row["seq"]] = self._emit(message)
            return
        order = list(self._visible)
        first, last = order.index(span[0]), order.index(span[1])
        ours = self._visible[span[1]]
        if first == 0 and isinstance(message, log.UserMessage):
            self._emit(log.Summary(ours, message.text))
        elif first == last and type(self.events[ours]) is type(message) is not log.AssistantMessage:
            self._emit(log.Pruned({ours: message.text}))
        else:
            self.warnings.append(f"event {row['seq']} rewrites the middle of the history; a fork sees the original")
            self._keep(row)
        pairs = list(self._visible.items())
        self._visible = dict([*pairs[:first], (row["seq"], ours), *pairs[last + 1 :]])

    def _content(self, message: Row) -> tuple[str, list[log.Image]]:
        texts, images = [], []
        for block in message["content"]:
            if block["type"] == "text":
                texts.append(block["text"])
            elif block["type"] == "image":
                if image := attachment(self.path, block["attachment"]):
                    images.append(image)
                else:
                    texts.append(self.notes["missing_image"])
                    self.warnings.append("an image is missing; import the log from its place in $DSH_HOME to keep it")
        return "".join(texts), images

    def _reply(self, data: Row) -> log.AssistantMessage:
        blocks = data["message"]["content"]
        return log.AssistantMessage(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="".join(block["text"] for block in blocks if block["type"] == "reasoning"),
            calls=[msgspec.convert(block, log.Call) for block in blocks if block["type"] == "tool-call"],
            finish="interrupted" if data.get("interrupted") else "stop",
            usage=_usage(data),
            served=data["message"].get("source", {}).get("model", ""),
        )

    def _result(self, message: Row) -> log.ToolResult:
        result = message if "toolCallId" in message else message["content"][0]  # format 0 nests it
        text, images = self._content(result)
        return log.ToolResult(
            result["toolCallId"], text or self.notes["no_output"], result.get("isError", False), images
        )


def _usage(data: Row) -> log.Usage:
    used = data.get("usage", {})
    cached, written = used.get("cacheReadTokens", 0), used.get("cacheWriteTokens", 0)
    sent = used.get("inputTokens", 0) + cached + written  # dsh counts the three apart
    return log.Usage(sent, used.get("outputTokens", 0), cached, written, used.get("reasoningTokens", 0))


def _source(message: Row) -> str:
    source = message.get("source", {})
    return sys.intern(source.get("plugin") or source.get("kind", "user"))  # msgspec spots a default by identity


def _span(row: Row) -> tuple[int, int] | None:
    """The first and last message that this one takes the place of."""
    if not isinstance(operation := row.get("surfaceOp"), dict):
        return None
    return (
        (operation["start"], operation["end"]) if "start" in operation else (operation["startSeq"], operation["endSeq"])
    )
