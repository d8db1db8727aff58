"""Which parts of a variable, a file or a program's output are secret."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from dshconf.util.secrets import LONGEST_SECRET

_PASSWORD = r"PASS(WORD|WD|PHRASE)|SECRET|(^|[_.-])PASS($|[_.-])|[_.-]PWD?$"
_SECRET = rf"{_PASSWORD}|(KEYS?|TOKENS?|CREDENTIALS?)($|[\d_.-])|(^|[_.-])(PAT|AUTH|AUTHORIZATION|SALT|COOKIE)$"
_ABOUT_A_SECRET = r"PUBLI(C|SHABLE)|^GIT_CONFIG_KEY|_(FILE|PATH|DIR|UR[LI]|NAME|TYPE|ALGORITHM|HEADER|ENV|LENGTH)$"
_IDENTIFIER = r"PUBLI(C|SHABLE)|(^|_)(ID|SHA\d*|COMMIT|HASH|DIGEST|VERSION|IMAGE|MODEL|HOST|BUCKET|PATH|DIR)$"
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ASSIGNMENT = (
    r"(?m)^[ \t#]*(?:export[ \t]+|//\S+:(?=_))?(?P<lead>(?P<name>[A-Za-z_][\w.-]*)[ \t]*[=:][ \t]*)"
    r"""(?="(?P<double>(?:\\.|[^"\\])*)"(?!\w)|'(?P<single>[^']*)'(?!\w)|(?P<bare>.*))"""  # a stray quote hides no line
)
_NETRC = r"(?m)^[ \t]*(?:(?:machine|default|login)\b.*?[ \t])?(password[ \t]+)([^\s=:]\S*)"
_JSON_FIELD = r'"([\w-]+)"\s*:\s*"((?:\\.|[^"\\])*)"'

# A search of output starts at a literal, which makes it fast, and looks behind that only where it has matched.
_SHOWN_VALUE = (
    r"=(?:(?<=[A-Z\d]=)|(?<=_authToken=)|(?<=_auth=)|(?<=_password=))(?=[\"']?-----BEGIN|[^\d\n]{0,999}+\d)"
    r"""(?:["'](?P<block>-----BEGIN[^"']{0,9999})|"(?P<double>(?:\\.|[^"\\\n])*)"|'(?P<single>[^'\n]*)'|(?P<bare>\S+))"""
)
_SHOWN_NAME = (  # after grep's prefix or a line number, and a diff's sign
    r"(?:\S*[:-]|\s*\d+\s)?[\s#+<>-]*(?:export |declare -x )?([A-Z][A-Z\d_]*|_authToken|_auth|_password)"
)
_SHOWN_LOGIN = r"://([\w.%+-]*)(?::([\w.%+~!$*=^&-]+))?@(?!sha\d+:)"
_NAMES_NO_HASH = rf"{_PASSWORD}|TOKEN|CREDENTIAL|AUTH|(API|APP|ACCESS|PRIVATE|MASTER|ENCRYPTION|SIGNING)_?KEY"


class Found(NamedTuple):
    """A secret. One that could be an ordinary word counts only between `before` and `after`."""

    value: str
    name: str
    before: str = ""
    after: str = ""


def in_variable(name: str, value: str, lead: str = "") -> Iterator[Found]:
    """By its name, and inside any URL or connection string. `lead` is how its file spells `NAME=`."""
    if "://" in value:
        for user, password in re.findall(r"://([^\s:/@]*)(?::([^\s/]{1,999}|(?!\d+/)[^\s@]{0,999}))?@", value):
            if not password and _is_random(user):
                yield Found(user, name)
            for spelling in dict.fromkeys([password, unquote(password)]) if password else ():
                yield from _password(spelling, name, f"://{user}:", "@")
    for key, inner in re.findall(r"(?:^|[?&;,\s])([\w.-]+)=([^&;,\s]+)", value) if "=" in value else ():
        if re.search(rf"{_SECRET}|^(sig|pwd)$", key, re.I) and _is_distinctive(inner):
            yield Found(inner, name)
    if not _names_a_secret(name) or _is_place(value):
        return
    for key, inner in re.findall(_JSON_FIELD, value):
        yield from (Found(secret.value, name) for secret in in_variable(key, inner) if not secret.before)
    if len(lines := re.split(r"\r?\n|\\n", value.strip())) > 1:  # tools show a file line by line
        yield from (
            Found(line.strip(), name) for line in lines if _is_distinctive(line.strip()) and "-----" not in line
        )
    elif len(value) > LONGEST_SECRET:
        half = LONGEST_SECRET // 2
        starts = range(0, len(value) - half, half)
        yield from (Found(value[at : None if at == starts[-1] else at + half], name) for at in starts)
    elif re.search(_PASSWORD, name, re.I):
        for before in dict.fromkeys([f"{name}=", lead or f"{name}="]):
            yield from _password(lines[0], name, before)
    elif _is_distinctive(lines[0]):
        yield Found(lines[0], name)


def in_file(text: str, is_template: bool) -> Iterator[Found]:
    """The secrets of a settings file, also in lines that are commented out. A template's placeholders are none."""
    found = _in_settings(re.sub(r"\r\n?", "\n", text))
    return (secret for secret in found if not is_template or _is_random(secret.value))


def _in_settings(text: str) -> Iterator[Found]:
    for lead, password in re.findall(_NETRC, text):
        yield from _password(password, "password", lead)
    for line in re.finditer(_ASSIGNMENT, text):
        name, value = (
            line["name"],
            line["double"] or line["single"] or re.split(r"[ \t]#", line["bare"] or "")[0].strip(),
        )
        if line["lead"] == f"{name}:" and value.startswith("//"):  # a URL alone, as git stores a login
            name, value = "login", line["lead"] + value
        lead = line["lead"] + ('"' if line["double"] else "'" if line["single"] else "")
        spellings = dict.fromkeys([value, re.sub(r"""\\(["\\$])""", r"\1", value) if line["double"] else value])
        found = [secret for spelling in spellings for secret in in_variable(name, spelling, lead)]
        if not found and not re.search(_IDENTIFIER, name, re.I):
            found = [Found(word, name) for word in _random_words(value)]
        yield from found


def in_saved_file(data: bytes, is_template: bool) -> Iterator[Found]:
    """PowerShell saves and appends in UTF-16. `cat` shows a NUL beside each letter of that, which the log replaces."""
    if b"\0" not in data and not data.startswith(_WIDE_MARKS):
        yield from in_file(data.decode("utf-8-sig", "replace"), is_template)
        return
    texts = [data.replace(b"\0", b"").lstrip(b"\xff\xfe").decode("utf-8-sig", "replace")]
    texts += [data.decode("utf-16", "replace")] * data.startswith(_WIDE_MARKS)
    for secret in (secret for text in texts for secret in in_file(text, is_template)):
        yield secret
        for nul in "\0\ufffd":
            before, value, after = (_widened(text, nul) for text in (secret.before, secret.value, secret.after))
            yield Found(value.removesuffix(nul), secret.name, before, (nul + after).removesuffix(nul))


def in_output(text: str, was_secret: Callable[[str], bool]) -> Iterator[Found]:
    """Only what is unmistakable, since the text may be anything. `was_secret` says if a name has held a secret."""
    for line in re.finditer(_SHOWN_VALUE, text):
        start = text[max(line.start() - 300, 0) : line.start()].rpartition("\n")[2]
        if named := re.fullmatch(_SHOWN_NAME, start):
            value = line[line.lastgroup or 0]
            lead = named[1] + line[0][: line.start(line.lastgroup or 0) - line.start()]
            yield from _in_line(named[1], re.sub(r"\n(.*[ \t:-])?\+?", "\n", value), lead, was_secret)
    for user, password in re.findall(_SHOWN_LOGIN, text):
        if _is_generated(password):
            yield Found(password, "password")
        elif _is_random(user) and password in ("", "x-oauth-basic"):
            yield Found(user, "password")
        elif _is_mixed(password):
            yield Found(password, "password", f"://{user}:", "@")


def _in_line(name: str, value: str, lead: str, was_secret: Callable[[str], bool]) -> Iterator[Found]:
    if re.search(_IDENTIFIER, name) or re.match(r"\$[A-Z_{(]|[\w.]+[(\[].*[)\],]$", value):  # the latter is code
        return
    is_block = "PRIVATE KEY-----" in value
    found = [secret.value for secret in in_variable(name, value) if is_block or _is_generated(secret.value)]
    if "://" in value:  # a secret's name says little about an address
        found = [secret for secret in found if secret != value]
    if re.search(r"[\da-fA-F-]{20}", value) and not re.search(_NAMES_NO_HASH, f"{name} {value}", re.I):
        found = []  # as in CACHE_KEY
    if not found and (words := _random_words(value)) and was_secret(name):
        found = words
    yield from (Found(secret, name) for secret in found)
    if not found and re.search(r"(PASS(WORD|WD|PHRASE)|SECRET|_PASS|_PWD)$", name) and _is_mixed(value):
        yield Found(value, name, lead)


@functools.lru_cache(1024)  # a config has the same few keys in many rows
def _names_a_secret(name: str) -> bool:
    return bool(re.search(_SECRET, name, re.I)) and not re.search(_ABOUT_A_SECRET, name, re.I)


def _widened(text: str, nul: str) -> str:
    return text.encode("utf-16-le").decode(errors="replace").replace("\0", nul)


def _password(value: str, name: str, before: str, after: str = "") -> Iterator[Found]:
    if _is_distinctive(value):
        yield Found(value, name)
    elif len(value) > 3 and not (value.lower() in ("true", "false", "none", "null") or _is_reference(value)):
        yield Found(value, name, before, after)


def _is_distinctive(value: str) -> bool:
    """Whether it is unlikely to turn up as a word, a number or a name in code."""
    if _is_reference(value):
        return False
    if re.fullmatch(r"[a-z_. -]+|[A-Z_ -]+", value[1:]) and value[0].isalpha():
        return len(value) >= 16
    return len(value) >= (12 if value.isalpha() or value.isdigit() else 8)


def _is_random(word: str) -> bool:
    """Whether it changes between letters and digits as often as a generated token does."""
    return len(word) >= 16 and _changes(word) >= max(5, len(word) // 6) and any(map(str.isdigit, word))


def _random_words(value: str) -> list[str]:
    return [*filter(_is_random, re.findall(r"[\w+-]{20,4096}", value))]


def _is_generated(value: str) -> bool:
    """A lower bar, for a value whose name or place says that it is a secret."""
    return _is_mixed(value) and _changes(value) >= max(4, len(value) // 8)


def _is_mixed(value: str) -> bool:
    """Whether it has both letters and digits, as no word has."""
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return is_mixed and _is_distinctive(value) and not _is_place(value) and "://" not in value


def _changes(word: str) -> int:
    return len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]", word))


def _is_reference(value: str) -> bool:
    return re.fullmatch(r"\$[A-Z_][A-Z_\d]*|\$\{.*\}|\$\(.*\)|<.*>|\[secret:.*\]|[*x.]*", value) is not None


def _is_place(value: str) -> bool:
    """A path or an address, whose own secrets are found inside it."""
    return re.fullmatch(r"(~|\.{0,2}|[a-z]+:/)(/[\w.:-]+)+/?", value) is not None and not _is_random(value)
