"""A provider's complaint, translated to the kind of error that the loop acts on."""

import email.utils
import json
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any

from dshconf.models.base import ErrorKind, ModelError
from dshconf.util.text import sendable

_OVERFLOW = re.compile(
    "maximum context length|context_length_exceeded|exceeds the (available )?context|prompt is too long"
    "|exceed context limit|request_too_large|maximum model length",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    "insufficient.(quota|balance|credits)|exceeded your current quota|credit balance|quota (is )?exhausted",
    re.IGNORECASE,
)
# The status that an error stands for, when it comes inside a stream with only a word.
_STATUS = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def http_error(status: int, body: str, headers: Mapping[str, str], url: str) -> ModelError:
    message = _short(_message(_parsed(body)))
    if 300 <= status < 400 and "location" in headers:  # never followed, since the key would go along
        message = f"{url} has moved to {_short(headers['location'])}; change model.base_url"
    elif status in (404, 405):
        message += f" (at {url})"
    return ModelError(_kind(status, body), f"HTTP {status}: {message}", _seconds(headers.get("retry-after")))


def stream_error(error: Any) -> ModelError:
    """An error object that came inside a successful response."""
    code, word = (error.get("code"), error.get("type")) if isinstance(error, dict) else (None, None)
    status = (
        code if isinstance(code, int) and 400 <= code < 600 else _STATUS.get(str(code), _STATUS.get(str(word), 500))
    )
    return ModelError(_kind(status, str(error)), f"the stream reported an error: {_short(_message(error))}")


def stopped(reason: str, kind: ErrorKind = "refused") -> ModelError:
    return ModelError(kind, f"the provider stopped the reply: {reason}")


def not_a_stream(body: str, url: str) -> ModelError:
    if isinstance(answer := _parsed(body), dict) and answer.get("error"):
        return stream_error(answer["error"])
    return ModelError("refused", f"{url} did not answer with an event stream: {_short(body)[:200]}")


def connection_error(error: Exception, url: str) -> ModelError:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"{url}: the certificate is not trusted ({cause.verify_message})"
            return ModelError("refused", f"{problem}; SSL_CERT_FILE can name your own authority")
        cause = cause.__cause__ or cause.__context__
    return ModelError("transport", f"{url}: {str(error) or type(error).__name__}")


def _parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body


def _kind(status: int, text: str) -> ErrorKind:
    if status == 402 or _QUOTA.search(text):
        return "quota"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    if status == 429:
        return "rate_limit"
    if status in (401, 403):
        return "auth"
    return "server" if status >= 500 or status == 408 else "refused"


def _message(error: Any) -> str:
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message") or error.get("detail")):
        error = inner
    return str(error)


def _short(message: str) -> str:
    return sendable(" ".join(message.split())[:500]) or "(no message)"


def _seconds(retry_after: str | None) -> float | None:
    if retry_after and re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after) if retry_after else None
    try:
        return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None
    except (ValueError, OverflowError):
        return None
