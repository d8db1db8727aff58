"""What the loop needs from a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, Protocol

import attrs

from dshconf.kernel import Action
from dshconf.session.events import AssistantMessage, Spend
from dshconf.session.history import Request
from dshconf.util.errors import Failure

ErrorKind = Literal[
    "transport", "stall", "server", "rate_limit", "empty", "bad_call", "overflow", "auth", "quota", "refused"
]


class ModelError(Failure):
    """A request that got no usable reply. Its `kind` decides what happens next."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        retry_after: float | None = None,
        spent: Spend | None = None,
        *,
        silent: float = 0,
        rejected: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after
        self.spent = spent  # what the provider charged for the attempt, if it said
        self.silent = silent  # seconds that the attempt waited, if it got no output at all
        self.rejected = rejected  # something that the request holds may be the cause
        self.advice = ""  # a message to add for the model, since the same request would get the same reply

    @property
    def retryable(self) -> bool:
        return self.kind in ("transport", "stall", "server", "rate_limit", "empty", "bad_call")


@attrs.frozen
class Delta:
    """More of the reply that is streaming. It is emitted to listeners, and not logged."""

    text: str = ""
    reasoning: str = ""


@attrs.frozen
class ModelCall(Action[AssistantMessage]):
    """One request. Without `request` it is derived from the log, after the wrappers have had their say."""

    request: Request | None = None  # for a side question such as a summary, whose reply is not streamed


class Model(Protocol):
    """The service that answers requests. If it has an async `prepare()`, each turn awaits that first."""

    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int: ...

    @property
    def max_tokens(self) -> int | None:
        """The part of the window that is reserved for the reply."""

    @property
    def priced(self) -> bool:
        """Whether replies carry a cost."""

    def check(self) -> None:
        """Raise `ConfigError` if no request could succeed, as when the key is missing."""

    def encode(self, request: Request) -> bytes:
        """The body of the request, exactly as it is sent."""

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> AssistantMessage:
        """Make one attempt. Raises `ModelError`."""
