"""The events of a session log. `docs/sessions.md` describes the format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from dshconf.util.errors import Failure

FORMAT = 1

Status = Literal["completed", "failed", "limit", "interrupted"]


class Record(msgspec.Struct, omit_defaults=True):
    """A value inside an event."""


class Usage(msgspec.Struct, frozen=True):
    """Token counts."""

    input: int = 0  # includes `cached` and `cache_write`
    output: int = 0  # includes `reasoning`
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
        )


class ToolSpec(Record):
    """A tool as the model is offered it."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


class CallDisplay(Record):
    """How a tool wants one of its calls shown. It is logged with the call."""

    kind: str = "other"  # or read, edit, delete, move, search, execute, think, fetch, switch_mode
    title: str = ""  # default: the leading short arguments
    path: str = ""  # the file that it is about
    line: int | None = None
    old: str | None = None  # the text that an edit would replace; None for a new file
    new: str | None = None  # the text that it would write
    code: dict[str, str] = {}  # the language of each argument that is code
    prose: str = ""  # the argument that is Markdown for the user to read


class EventDisplay(Record):
    """How a plugin wants one of its events shown. It is logged with the event."""

    label: str = ""  # default: the event's type
    title: str = ""  # default: the first line of the body
    body: str = ""
    tone: str = "plain"  # or good, warn, bad
    quiet: bool = False  # only transcripts show it, since a running front end tells the user another way
    hidden: bool = False  # nothing shows it


class Call(Record):
    """A request to run a tool."""

    id: str
    name: str
    arguments: str  # as the model wrote them, so not always valid JSON
    display: CallDisplay | None = None
    repaired: Call | None = None  # the name and the arguments that it runs with, where they differ

    @property
    def meant(self) -> Call:
        return self.repaired or self


class Image(Record):
    """A picture in a message or a result."""

    media_type: str
    data: str  # base64


class Parent(Record):
    """The session that another one came from."""

    session: str
    step: int
    relation: str  # fork, subagent, import or salvage


class Event(msgspec.Struct, tag_field="type", kw_only=True, omit_defaults=True):
    """A line of the log. A plugin adds its own kind by subclassing with a `tag`."""

    seq: int = -1
    time: Annotated[float, msgspec.Meta(ge=0, le=1e11)] = 0.0  # seconds since the epoch

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def event_display(self) -> EventDisplay | None:
        """How a plugin's event is shown. With None, transcripts list its fields."""
        return None


class SessionStart(Event, tag="session/start"):
    """The first event of every log."""

    version: int
    id: str
    config: dict[str, Any]
    folders: list[str] = []  # the user's folders that the config's targets and templates came from
    parent: Parent | None = None
    signature: str = ""  # shows whose config it is; see trust.py


class ConfigChange(Event, tag="session/config"):
    """The whole config from here on."""

    config: dict[str, Any]
    folders: list[str] = []
    signature: str = ""


class Fingerprint(Event, tag="session/fingerprint"):
    """Hashes of what shapes the requests from here on, and the versions that sent them."""

    config: str
    prompt: str
    tools: str
    versions: dict[str, str]
    world: dict[str, str] = {}  # the `workspace` and the `system`, as the agent saw them


class Header(Event, tag="request/header"):
    """The system prompt and the tools from here on."""

    system: str
    tools: list[ToolSpec]


class TurnStart(Event, tag="turn/start"):
    """The start of all that follows from one message."""

    turn: int


class TurnEnd(Event, tag="turn/end"):
    """The end of a turn, and its outcome."""

    status: Status
    cause: str = ""  # a word for programs: the limit, or the kind of model error
    error: str = ""  # a sentence for people


class StepStart(Event, tag="step/start"):
    """The start of one request and its calls."""

    step: int  # from 1, across the session


class UserMessage(Event, tag="user/message"):
    """A message in the user's role."""

    text: str
    source: str = "user"  # or the plugin that speaks in the user's role
    images: list[Image] = []
    announce: bool = False  # a plugin's message whose first line the user should see as well


class AssistantMessage(Event, tag="assistant/message"):
    """A reply of the model, with what it used."""

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = []
    finish: Literal["stop", "length", "interrupted"] = "stop"
    usage: Usage = Usage()
    cost: float | None = None  # US dollars; None where the model has no prices
    served: str = ""  # the model that the server named
    origin: str = ""  # the protocol, provider and model that `opaque` may be sent back to
    opaque: dict[str, Any] = {}  # signed or encrypted reasoning, in the provider's own shape
    recovered: str = ""  # the markup in its text that `calls` were read from
    window: int = 0  # the model's, in tokens, if the config does not give it


class AttemptFailed(Event, tag="model/failure"):
    """A request that got no usable reply."""

    attempt: int
    kind: str
    error: str
    wait: float | None = None  # seconds until the next attempt; None if there is none


class ToolResult(Event, tag="tool/result"):
    """The answer to a call."""

    call: str
    text: str
    is_error: bool = False
    images: list[Image] = []
    meta: dict[str, Any] = {}  # for readers, never the model; docs/plugins.md lists the keys


class NestedCall(Event, tag="tool/nested-call"):
    """A call that a running tool made. The model sees neither it nor its result."""

    parent: str  # the id of that tool's call
    call: Call


class NestedResult(ToolResult, tag="tool/nested-result"):
    """The result of a `NestedCall`."""


class Spend(Event, tag="model/spend"):
    """Tokens used outside the conversation, by a summary or a subagent."""

    source: str
    usage: Usage
    cost: float | None = None


class SubagentStart(Event, tag="subagent/start"):
    """The session that a call has handed its task to. A call that is interrupted has no result to name it."""

    call: str
    session: str


class Pruned(Event, tag="history/prune"):
    """Tool results that the model sees in a shorter form from here on."""

    texts: dict[int, str]  # by the result's seq


class Withheld(Pruned, tag="history/withhold"):
    """Messages that the provider rejected. From here on each is only its text in `texts`."""

    reasoning: bool = False  # every reply so far also goes without its reasoning
    reason: str = ""  # the provider's complaint


class Summary(Event, tag="history/summary"):
    """One user-role message that stands in for the oldest messages, up to and including `through`."""

    through: int
    text: str


class ApprovalAsked(Event, tag="approval/asked"):
    """A request for approval that was put to a person."""

    call: str
    action: str
    reason: str
    diff: str = ""
    before_start: bool = False  # the tool had not begun, so the call can be run from its start
    folder: str = ""
    once_only: bool = False


class ApprovalDecided(Event, tag="approval/decided"):
    """The verdict on an action, from a person, a rule or a hook."""

    call: str
    action: str
    allowed: bool
    by: str  # a rule, the approver, or "nobody"


class Extension(Event, tag="extension"):
    """A plugin's event as it is read back, with or without that plugin."""

    fields: dict[str, Any]

    @property
    def type(self) -> str:
        return str(self.fields["type"])


Message = UserMessage | AssistantMessage | ToolResult
BUILT_IN: tuple[type[Event], ...] = (
    NestedResult,
    Withheld,
    *(kind for kind in Event.__subclasses__() if kind is not Extension),
)
DISPLAY = "_display"  # the key under which a plugin's event is logged with its `EventDisplay`

E = TypeVar("E", bound=Event)


def select(events: Iterable[Event], kind: type[E]) -> Iterator[E]:
    """The events of one class, which may be a plugin's."""
    for event in events:
        if isinstance(event, kind):
            yield event
        elif isinstance(event, Extension) and event.type == kind.__struct_config__.tag:
            try:
                yield msgspec.convert(event.fields, kind)
            except msgspec.ValidationError as error:
                raise Failure(f"event {event.seq} of the log is a malformed {event.type}: {error}") from error
