"""How to reach each server: the settings, the `mcpServers` file, and the credentials in them."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from dshconf.models.transport import LOOPBACK
from dshconf.session.config import mapped
from dshconf.util.errors import ConfigError
from dshconf.util.home import SECRET_NAME
from dshconf.util.jsonc import read_json

Word = str | int | float | bool
Seconds = Annotated[float, msgspec.Meta(gt=0)]

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+|input:[\w.-]+)(?::-([^}]*))?\}")
_CREDENTIAL = re.compile(rf"{SECRET_NAME.pattern}|AUTH|COOKIE|CREDENTIAL|PASS|DSN|(?<![A-Z])PAT(?![A-Z])", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_URL_TOKEN = re.compile(r"[\w=-]{24,}")  # some hosts put the key in the path
_FILE_KEYS = ("command", "args", "env", "cwd", "url", "headers", "type", "disabled", "sandbox", "required")
_OAUTH_KEYS = {"clientId": "client_id", "clientSecret": "client_secret", "callbackPort": "callback_port"}


class OAuth(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The settings for a sign-in. Most servers need none."""

    client_id: str = ""  # for a server that registers no new clients
    client_secret: str = ""
    issuer: str = ""  # the authorisation server that knows this client
    callback_port: Annotated[int, msgspec.Meta(ge=0, lt=65536)] = 0
    scopes: list[str] | str = ""

    def __post_init__(self) -> None:
        if self.client_secret and not self.issuer:
            raise ValueError("a client_secret needs the issuer that it may be sent to")


class Server(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The settings of one server."""

    command: str = ""
    args: list[Word] = []
    env: dict[str, Word] = {}
    cwd: str = ""  # default: the workspace in the sandbox, and otherwise a folder of its own
    sandbox: bool = False
    url: str = ""
    headers: dict[str, Word] = {}
    oauth: OAuth = msgspec.field(default_factory=OAuth)
    roots: list[str] | None = None  # the folders that it is told to work in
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

    @property
    def is_local(self) -> bool:
        """Such a server is never reached through a proxy."""
        return urlsplit(self.url).hostname in LOOPBACK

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
        yield self.oauth.client_secret
        yield from _URL_TOKEN.findall(f"{url.path}?{url.query}")


class FileServer(Server, kw_only=True):
    """A server of an `mcpServers` file."""

    project: str = ""  # where relative paths start, if the file is a project's own
    problem: str = ""  # why it cannot be used here


def spelled(word: Word) -> str:
    """YAML and JSON let a number or `true` stand where a program gets text."""
    return word if isinstance(word, str) else json.dumps(word)


class ProjectFile(msgspec.Struct, forbid_unknown_fields=True):
    """The trusted copy of a project's `.mcp.json`, and the folder that it came from."""

    file: str
    folder: str

    def servers(self, workspace: str) -> dict[str, Server]:
        """They are sandboxed unless the file says otherwise, since the agent can change the code that they run."""
        folder = self.folder if PurePosixPath(workspace).is_relative_to(self.folder) else workspace
        return read_servers(Path(self.file), workspace, folder, sandbox=True)


def read_servers(path: Path, workspace: str, project: str = "", sandbox: bool = False) -> dict[str, Server]:
    """The file that other clients use. Keys that only they know are skipped, and no error quotes a value."""
    whole, project = read_json(path), project or _project_of(path, workspace)
    entries = whole.get("mcpServers", whole.get("servers")) if isinstance(whole, dict) else None
    if not isinstance(entries, dict):
        raise ConfigError(f'{path} must hold {{"mcpServers": {{"NAME": {{"command": ...}}}}}}')
    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server({"sandbox": sandbox} | msgspec.convert(entry, dict[str, Any]), workspace, project)
        except msgspec.ValidationError as error:
            servers[name] = _unusable(entry, f"its entry in {path} is wrong: {str(error).replace('`', '')}")
    return servers


def _unusable(entry: Any, problem: str) -> Server:
    """It is reported when it would start, and the other servers still do."""
    is_required = isinstance(entry, dict) and entry.get("required") not in (None, False, "false")
    return FileServer(command="false", required=is_required, problem=problem)


def _project_of(path: Path, workspace: str) -> str:
    """The folder of a project's own file, or the workspace if that is a copy. Empty for any other file."""
    is_editors = path.parent.name in (".vscode", ".cursor")
    folder = (path.parent.parent if is_editors else path.parent).resolve()
    if not (is_editors or path.name == ".mcp.json") or folder == Path.home().resolve():
        return ""
    return str(folder) if PurePosixPath(workspace).is_relative_to(folder) else workspace


def _server(entry: dict[str, Any], workspace: str, project: str) -> Server:
    variables = {"userHome": str(Path.home()), "pathSeparator": "/", "PWD": workspace}
    variables |= dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), project or workspace)
    variables["workspaceFolderBasename"] = PurePosixPath(project or workspace).name
    problems: list[str] = []

    def value(found: re.Match[str]) -> str:
        if (known := variables.get(found[1], os.environ.get(found[1]))) is None and found[2] is None:
            problems.append(f"the variable {found[1]} is not set")
        return known or found[2] or ""

    if msgspec.convert(entry.get("disabled") or False, bool, strict=False) or entry.get("enabled") is False:
        return Server(disabled=True)
    entry = {"url": entry.get("httpUrl") or entry.get("serverUrl")} | entry
    ours = {key: entry[key] for key in (*_FILE_KEYS, "roots") if entry.get(key) is not None}
    if isinstance(oauth := entry.get("oauth"), dict):
        renamed = {_OAUTH_KEYS.get(key, key): setting for key, setting in oauth.items()}
        ours["oauth"] = {key: renamed[key] for key in OAuth.__struct_fields__ if renamed.get(key)}
    ours = mapped(ours, lambda text: _VARIABLE.sub(value, text))
    if str(ours.get("url")).startswith(("ws://", "wss://")):
        problems.append("it uses WebSocket; give the URL of its streamable HTTP endpoint")
    if problems:
        return _unusable(ours, problems[0])
    return msgspec.convert(ours | {"project": project}, FileServer, strict=False)
