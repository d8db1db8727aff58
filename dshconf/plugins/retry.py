"""Another attempt after a failure that may pass."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable

import attrs

from dshconf.kernel import Context
from dshconf.models.base import ModelCall, ModelError
from dshconf.session.events import AssistantMessage, AttemptFailed, UserMessage
from dshconf.session.log import Log


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Retry:
    """The row that repeats a failed request, with the error's advice for the model if it has any."""

    retries: int = attrs.field(validator=attrs.validators.ge(0))
    first_wait: float = attrs.field(validator=attrs.validators.ge(0))  # seconds, doubled each time
    longest_wait: float = attrs.field(validator=attrs.validators.ge(0))  # also caps a server's Retry-After
    stall_retries: int = attrs.field(default=2, validator=attrs.validators.ge(0))  # the most of `retries` for stalls
    longest_silence: float = attrs.field(default=600, validator=attrs.validators.ge(0))  # seconds, over all attempts

    def mount(self, ctx: Context) -> None:
        log = ctx.need(Log)

        async def retry(
            call: ModelCall, proceed: Callable[[ModelCall], Awaitable[AssistantMessage]]
        ) -> AssistantMessage:
            errors: list[ModelError] = []
            while True:
                try:
                    return await proceed(call)
                except ModelError as error:
                    is_new_advice = error.advice and all(error.advice != earlier.advice for earlier in errors)
                    errors.append(error)
                    wait = self._wait(errors)
                    if error.spent:
                        log.append(error.spent)
                    log.append(AttemptFailed(len(errors), error.kind, str(error), wait))
                    if wait is None:
                        raise
                    if is_new_advice and not call.request:
                        log.append(UserMessage(error.advice, source="retry"))
                await asyncio.sleep(wait)

        ctx.wrap(ModelCall, retry)

    def _wait(self, errors: list[ModelError]) -> float | None:
        error, attempt, silences = errors[-1], len(errors), [each.silent for each in errors if each.kind == "stall"]
        if not error.retryable or attempt > self.retries:
            return None
        if error.kind == "stall" and (len(silences) > self.stall_retries or sum(silences) >= self.longest_silence):
            return None
        backoff = self.first_wait * 2 ** min(attempt - 1, 30) * random.uniform(0.9, 1.1)
        return round(min(max(backoff, error.retry_after or 0), self.longest_wait), 3)
