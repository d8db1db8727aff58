"""The values that are masked in all that is logged or shown, and ways to shorten text without splitting one."""

from __future__ import annotations

import json
import re
import weakref
from collections.abc import Awaitable, Callable, Iterator

import attrs

KEY_MASK = "[key removed]"
MASK = re.compile(r"\[secret:[\w.#-]+\]|\[key removed\]")

# Text without any of this holds no secret, so it is not worth a look for new ones.
_CANDIDATE = re.compile(r"=|\S{12}|(?=\S{8})[A-Za-z]*[^\sA-Za-z.,]")
LONGEST_SECRET = 4096  # characters; a longer value is masked in pieces
_TELLING = r"(KEY|TOKEN|SECRET|PASS)\w*=\S{8}|://[^\s/]+@"
_LONGEST_WORD = 300  # that a cut goes round for holding such a text


@attrs.define(eq=False, repr=False)
class Secrets:
    """A session's secrets and the mask of each. The log holds one, and masks every event with it."""

    discover: Callable[[], Awaitable[None]] | None = None  # adds the secrets that have appeared since its last call
    values: dict[str, list[str]] = attrs.field(factory=dict, repr=False)  # by mask
    shown: set[str] = attrs.Factory(set)  # the masks that have stood in for a value
    _masked: dict[str, str] = attrs.field(factory=dict, repr=False)  # a text that gives a secret away, and its stand-in
    _encoded: set[bytes] = attrs.field(factory=set, repr=False)  # those texts as JSON spells them

    def __attrs_post_init__(self) -> None:
        _IN_USE.add(self)

    def add(self, value: str, name: str = "", before: str = "", after: str = "") -> None:
        """Mask a value wherever it stands between `before` and `after`. One with no name is a key of the harness."""
        for spelling in dict.fromkeys([value, json.dumps(value, ensure_ascii=False)[1:-1], json.dumps(value)[1:-1]]):
            if (text := before + spelling + after) in self._masked and (name or self._masked[text] == KEY_MASK):
                continue
            mask, number = f"[secret:{name}]" if name else KEY_MASK, 1
            while name and self.values.get(mask, [spelling]) != [spelling]:
                mask = f"[secret:{name}#{(number := number + 1)}]"
            self.values[mask] = [*dict.fromkeys([*self.values.get(mask, ()), spelling])]
            self._masked[text] = before + mask + after
            self._encoded.add(json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="replace"))

    async def update(self, text: str | None = None) -> None:
        """Look for new secrets, unless `text` is given and cannot hold one."""
        if self.discover and (text is None or _CANDIDATE.search(text)):
            await self.discover()

    def occur_in(self, line: bytes) -> bool:
        """Whether a line of JSON holds any."""
        return any(map(line.__contains__, self._encoded))

    def mask(self, text: str) -> str:
        if not (found := sorted((secret for secret in self._masked if secret in text), key=len, reverse=True)):
            return text
        self.shown.update(mask for secret in found for mask in MASK.findall(self._masked[secret]))
        either = "|".join([MASK.pattern, *map(re.escape, found)])
        return re.sub(either, lambda match: self._masked.get(match[0], match[0]), text)


_IN_USE: weakref.WeakSet[Secrets] = weakref.WeakSet()  # code that shortens text need not know whose text it is


def _known() -> list[str]:
    return [text for secrets in list(_IN_USE) for text in list(secrets._masked)]


def _across(text: str, cut: int) -> Iterator[tuple[int, int]]:
    for secret in _known():
        if (start := text.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)) >= 0:
            yield start, start + len(secret)


def _unsafe(text: str, cut: int) -> Iterator[tuple[int, int]]:
    """Also a word that may hold a secret which is not known yet, since that is recognised only when whole."""
    yield from _across(text, cut)
    if any(secrets.discover for secrets in list(_IN_USE)):
        start = cut - len(re.split(r"\s", text[max(cut - _LONGEST_WORD, 0) : cut])[-1])
        end = cut + len(re.split(r"\s", text[cut : cut + _LONGEST_WORD])[0])
        if start < cut < end < start + _LONGEST_WORD and re.search(_TELLING, text[start:end]):
            yield start, end


def head(text: str, length: int) -> str:
    """The first `length` characters, less a secret that the cut would split and so keep from being masked."""
    return text if len(text) <= length else text[: min((start for start, _ in _unsafe(text, length)), default=length)]


def tail(text: str, length: int) -> str:
    """The last `length` characters, less a secret that the cut would split."""
    cut = len(text) - length
    return text if cut <= 0 else text[max((end for _, end in _unsafe(text, cut)), default=cut) :]


def settled(text: str) -> str:
    """Unfinished text, less an ending that may be the start of a secret."""
    end = len(text)
    for secret in _known():
        start = text.find(secret[0], max(len(text) - len(secret) + 1, 0), end)
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1, end)
        end = end if start < 0 else start
    return text[: min((start for start, _ in _across(text, end)), default=end)]
