"""A provider's complaint or finish reason, translated to the kind of error that the loop acts on."""

import json
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any, Literal

from dshconf.models.base import ErrorKind, ModelError
from dshconf.util.text import sendable

Outcome = Literal["stop", "length", ErrorKind]

_CALL_REASONS = "tool_calls tool_call function_call tool_use"
_FINISH_REASONS: dict[Outcome, str] = {
    "stop": f"stop end_turn stop_sequence completed eos eos_token {_CALL_REASONS}",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "refused": "content_filter refusal sensitive safety recitation prohibited_content blocklist spii",
    "bad_call": "malformed_function_call unexpected_tool_call",
}
_OUTCOMES = {reason: outcome for outcome, reasons in _FINISH_REASONS.items() for reason in reasons.split()}
_FAULT = r"abort|cancel|error|fail|insufficient|interrupt|incomplete|overload|time.?out|^other$"
_OVERFLOW = (
    r"maximum (context|model|prompt|allowed input) length|context.length.exceeded|request_too_large"
    r"|exceed(s|ed)? (the )?(available |model.s |max(imum)? )?context|(prompt|input) (is )?too long"
    r"|input token count.{0,40} exceeds|exceeded model token limit|context window exceeds limit"
    r"|(greater|longer) than the (model.s )?context length|context the overflows|context length of only"
    r"|context size has been exceeded|n_keep: \d+ ?>= n_ctx|reduce the length of the messages"
    r"|range of input length|prompt exceeds max length|prompt ?超长|total message size \d+ exceeds"
    r"|(input|prompt) tokens?( count)?( of \d+)? exceeds? the|max_new_tokens. must be <=|max_prompt_tokens_exceeded"
    r"|context.window.exceeded|request too large for|but model only supports up to"
    r"|max_tokens must be at least 1, got (?!-1\b)"  # vLLM's count of what the prompt leaves; -1 is a user's setting
)
_TOO_MANY_TOKENS = r"too many tokens(?!.{0,40}(wait|max.tokens))"  # also said of a rate, and of the reply's limit
_QUOTA = (
    r"insufficient.(quota|balance|credits)|exceeded your current quota|credit balance|quota (is )?exhausted|余额不足"
    r"|used all available credits|spending limit|specified (workspace )?API usage limits|arrearage|models-per-day"
    r"|(tokens|requests) per day|exceeded_current_quota|account.{0,100} is suspended|usage limit reached"
    r"|key limit exceeded|billing.hard.limit"
)
_PASSING_QUOTA = r"PerMinute|#token-limit"  # Gemini and Qwen word a minute's limit like an empty balance
_LASTING_QUOTA = r"PerDay|limit: 0\b"  # Gemini names a short wait for these too
_LONGEST_WAIT = 300  # seconds; a quota that is back within that is waited for
# Gemini and xAI answer a bad key with 400, and MiniMax with 200.
_BAD_KEY = r"API_KEY_INVALID|(incorrect|invalid|pass a valid) api key|login fail:"
_BAD_CALL = (
    r"tool_use_failed|output_parse_failed|malformed_function_call|error parsing tool call"
    r"|failed to parse (tool call|input at pos)|tool call validation failed"
)
# Refusals that come with no status, or with that of a fault or of a bad key.
_REFUSAL = (
    r"[a-z]_policy\b|policy_violation|content_filter|usage polic|input was flagged|data_inspection_failed"
    r"|\b(invalid|unsupported|empty|failed_to_download)_\w{0,20}image|\bimage_(too|parse|file)_"
    r"|image input is not supported|roles must alternate|required for image input|failed to load image"
    r"|image: unknown format|(in|out)put new_sensitive|unsafe or sensitive content|不安全或敏感内容"
    r"|you have been blocked"
)
_WAIT = re.compile(
    r"(?:(?:retry|try again) (?:in|after)|retryDelay\W+) ?(?:(\d{1,4})m(?!s))?(\d{1,9}(?:\.\d+)?) ?(ms|s)", re.I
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


def outcome_of(reason: str) -> Outcome:
    """A reason that is not known is a fault. Some servers end a whole reply with none."""
    return _OUTCOMES.get(reason.rpartition(":")[2].strip().lower(), "server") if reason else "stop"


def tells_of_trouble(native: str) -> bool:
    """Whether the reason that a gateway passes on overrules its own. Its providers have many words for success."""
    return outcome_of(native) not in ("stop", "server") or _says(_FAULT, native)


def announces_calls(reason: str) -> bool:
    return reason.lower() in _CALL_REASONS.split()


def reclassify(error: ModelError, words: Mapping[ErrorKind, list[str]]) -> None:
    """Give an error the first kind whose words, from the config, its message holds."""
    message = str(error).casefold()
    if kind := next((kind for kind in words if any(word.casefold() in message for word in words[kind])), None):
        error.kind, error.rejected = kind, kind == "refused"


def stopped(reason: str, kind: ErrorKind) -> ModelError:
    return ModelError(kind, f"the provider stopped the reply: {_short(reason)}", rejected=kind == "refused")


def http_error(status: int, body: str, headers: Mapping[str, str], url: str) -> ModelError:
    message = _short(_message(_parsed(body)))
    if 300 <= status < 400 and "location" in headers:  # never followed, since the key would go along
        message = f"{url} has moved to {_short(headers['location'])}; change model.base_url"
    elif status in (404, 405):
        message += f" (at {url})"
    return _error(status, body, f"HTTP {status}: {message}", _seconds(headers.get("retry-after")))


def stream_error(error: Any) -> ModelError:
    """An error object that came inside a successful response."""
    fields = error if isinstance(error, dict) else {}
    codes = [str(fields.get(name)) for name in ("code", "status_code", "http_code", "status", "type")]
    statuses = (int(code) if len(code) == 3 and code.isdecimal() else _STATUS.get(code, 0) for code in codes)
    status = next((status for status in statuses if 400 <= status < 600), 500)
    return _error(status, str(error), f"the stream reported an error: {_short(_message(error))}")


def not_a_stream(body: str, url: str) -> ModelError:
    match _first(_parsed(body)):
        case {"error": error} if error:
            return stream_error(error)
        case {"base_resp": {"status_code": code} as error} if code:  # MiniMax's
            return stream_error(error)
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


def _first(value: Any) -> Any:
    """Gemini puts its error into an array."""
    return value[0] if isinstance(value, list) and value else value


def _error(status: int, text: str, message: str, retry_after: float | None = None) -> ModelError:
    if wait := _WAIT.search(text):
        retry_after = retry_after or int(wait[1] or 0) * 60 + float(wait[2]) / (1000 if wait[3] == "ms" else 1)
    kind = _kind(status, text, names_a_wait=bool(wait) and (retry_after or 0) <= _LONGEST_WAIT)
    if kind == "refused":
        rejected = status in (400, 415, 422, 451) or _says(_REFUSAL, text) or _says("support image", text)
    else:  # a fault that names an image is retried first, since it may pass
        rejected = status == 413 or (kind == "server" and status == 500 and _says(r"\bimage", message))
    return ModelError(kind, message, retry_after, rejected=rejected)


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def _kind(status: int, text: str, names_a_wait: bool) -> ErrorKind:
    if _says(_BAD_CALL, text):  # first, since it quotes the model, which may have written anything
        return "bad_call"
    if status == 429 and (names_a_wait or re.search(_PASSING_QUOTA, text)) and not re.search(_LASTING_QUOTA, text):
        return "rate_limit"
    if status == 402 or _says(_QUOTA, text):
        return "quota"
    if status == 413 or _says(_OVERFLOW, text):
        return "overflow"
    if status == 429:
        return "rate_limit"
    if _says(_TOO_MANY_TOKENS, text):
        return "overflow"
    if _says(_REFUSAL, text):
        return "refused"
    if status in (401, 403) or _says(_BAD_KEY, text):
        return "auth"
    return "server" if status >= 500 or status in (408, 498) else "refused"  # 498 is Groq's lack of capacity


def _message(error: Any) -> str:
    """The innermost message. OpenRouter's says little, and the real provider's is in `metadata.raw`."""
    outer = ""
    while isinstance(error := _first(error), dict):
        about = error.get("metadata")
        if isinstance(about, dict) and (raw := about.get("raw")):
            outer = f"{about.get('provider_name') or error.get('message')}: "
            error = _parsed(raw) if isinstance(raw, str) else raw
        elif inner := error.get("error") or error.get("message") or error.get("detail") or error.get("status_msg"):
            error = inner
        else:
            break
    return f"{outer}{error}"


def _short(message: str) -> str:
    return sendable(" ".join(message.split())[:500]) or "(no message)"


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    import email.utils  # few servers give a date

    date = email.utils.parsedate_tz(retry_after)
    try:
        return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None
    except (ValueError, OverflowError):
        return None
