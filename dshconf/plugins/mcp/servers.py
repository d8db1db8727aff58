"""How to reach each server: the settings, the `mcpServers` file, and the credentials in them."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from dshconf.config import mapped
from dshconf.util.errors import ConfigError
from dshconf.util.home import SECRET_NAME
from dshconf.util.text import read_text

Word = str | int | float | bool
Seconds = Annotated[float, msgspec.Meta(gt=0)]

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_CREDENTIAL = re.compile(rf"{SECRET_NAME.pattern}|AUTH|COOKIE|CREDENTIAL|PASS|DSN|(?<![A-Z])PAT(?![A-Z])", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_URL_TOKEN = re.compile(r"[\w=-]{24,}")  # some hosts put the key in the path
_FILE_KEYS = ("command", "args", "env", "cwd", "url", "headers", "type", "disabled", "sandbox", "required")


class Server(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    command: str = ""
    args: list[Word] = []
    env: dict[str, Word] = {}
    cwd: str = ""  # default: the workspace in the sandbox, and otherwise a folder of its own
    sandbox: bool = False
    url: str = ""
    headers: dict[str, Word] = {}
    type: str = ""  # as other clients write it; `command` or `url` decides
    tools: list[str] = msgspec.field(default_factory=lambda: ["*"])  # patterns of those to offer
    timeout: Seconds | None = None
    required: bool = False
    disabled: bool = False

    def __post_init__(self) -> None:
        if not self.disabled and bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and not (urlsplit(self.url).scheme in ("http", "https") and urlsplit(self.url).hostname):
            raise ValueError("url must start with http:// or https://")

    def secrets(self) -> list[str]:
        """What looks like a credential, longest first. Masking every value would mangle the paths in a session."""
        found = {secret for secret in self._candidates() if secret and not secret.startswith(("/", "~/", "./"))}
        return sorted(found, key=len, reverse=True)

    def _candidates(self) -> Iterator[str]:
        args, url = [*map(spelled, self.args)], urlsplit(self.url)
        flags = [(flag, value) for flag, value in itertools.pairwise(args) if re.fullmatch(r"-[\w-]+", flag)]
        pairs = [(found[1], found[2]) for arg in args if (found := re.fullmatch(r"([\w-]+)[=:] ?(.+)", arg))]
        for name, value in [*self.env.items(), *self.headers.items(), *parse_qsl(url.query), *flags, *pairs]:
            if _CREDENTIAL.search(name):
                yield re.sub(r"^(Bearer|Basic|Token) +", "", spelled(value).strip(), flags=re.I)
        for text in [self.url, *args, *map(spelled, self.env.values())]:
            yield from _URL_PASSWORD.findall(text)
        yield from _URL_TOKEN.findall(f"{url.path}?{url.query}")


def spelled(word: Word) -> str:
    """YAML and JSON let a number or `true` stand where a program gets text."""
    return word if isinstance(word, str) else json.dumps(word)


def read_servers(path: Path, workspace: str) -> dict[str, Server]:
    """The file that other clients use. Keys that only they know are skipped, and no error quotes a value."""
    try:
        whole = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    entries = whole.get("mcpServers", whole.get("servers")) if isinstance(whole, dict) else None
    if not isinstance(entries, dict):
        raise ConfigError(f'{path} must hold {{"mcpServers": {{"NAME": {{"command": ...}}}}}}')
    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server(msgspec.convert(entry, dict[str, Any]), workspace)
        except (msgspec.ValidationError, ConfigError) as error:
            raise ConfigError(f"{path}, server {name}: {str(error).replace('`', '')}") from None
    return servers


def _server(entry: dict[str, Any], workspace: str) -> Server:
    def value(found: re.Match[str]) -> str:
        known = workspace if found[1] == "workspaceFolder" else os.environ.get(found[1])
        if known is None and found[2] is None:
            raise ConfigError(f"the variable {found[1]} is not set")
        return known or found[2] or ""

    if msgspec.convert(entry.get("disabled") or False, bool, strict=False):
        return Server(disabled=True)
    ours = {key: entry[key] for key in _FILE_KEYS if entry.get(key) is not None}
    return msgspec.convert(mapped(ours, lambda text: _VARIABLE.sub(value, text)), Server, strict=False)
