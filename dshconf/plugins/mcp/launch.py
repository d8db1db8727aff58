"""Where a stdio server starts, and which of its arguments are paths.

Launchers such as `npx` and `python -m` prefer code in the current folder, and the model can write the workspace. So a
server starts there only in the sandbox, where its settings say so, or if it is the project's own code anyway.
"""

from __future__ import annotations

import contextlib
import posixpath
import re
from typing import Any

from dshconf.plugins.mcp.servers import FileServer, Server, spelled
from dshconf.util.home import home
from dshconf.world.base import OtherMachine, Process, World

SHELL = "/bin/sh"  # not from PATH, which may lead into the workspace
_TELL_PID = 'echo $$; exec "$@"'  # a world can only kill, and TERM should come first
_APART = """set -f; IFS=:; kept=
for entry in $PATH; do
    case $entry/ in "$1"/*) [ "$1" = "$HOME" ] || continue ;; esac
    kept=$kept:$entry
done
PATH=${kept#:}; (umask 077; command -p mkdir -p "$2") && cd "$2" || exit; shift 2
"""  # takes the workspace off PATH, and moves into the server's own folder

_SCRIPT = re.compile(r"\.([cm]?[jt]s|py|sh|rb|php|go|jar|dll)$")
_SHELL_NAME = re.compile(r"(^|[/.])(ba|z|da|fi)?sh$")
_DATA = re.compile(r"\.(jsonc?|ya?ml|toml|ini|env|db|duckdb|sqlite3?|csv|md|txt)$")
_PATH_NAME = re.compile(r"(^|[-_])(dirs?|directory|folder|repo|repository|root|path|project|workspace|file|db)$", re.I)
_FOLDER_ARGUMENT = re.compile(r"cwd|(repo|repository|project|workspace|working)_?(path|root|dir|directory)", re.I)
_PACKAGE_FLAGS = ("-m", "-p", "--package", "--from", "--with", "--spec")
_PLAIN_FLAGS = ("-y", "--yes", "--")
_FETCHERS = ("npx", "bunx", "pnpx", "uvx", "pipx", "dlx", "exec", "x")  # a package's name follows
_SERVER_PACKAGE = re.compile(r"^@[\w.-]+/|(^|/)mcp-server-")
_PROJECT_RUNNERS = ("npm", "pnpm", "yarn", "bun", "uv", "poetry", "pdm", "pixi", "cargo", "go", "dotnet")


async def spawn(name: str, server: Server, world: World) -> Process:
    """The process prints its id first."""
    words, env = await _words(server, world), {key: spelled(value) for key, value in server.env.items()}
    base = _project(server) or world.workspace
    added = {"CLAUDE_PROJECT_DIR": base}
    if server.sandbox or server.cwd or await _is_project_code(server, words, world):
        folder = server.cwd if server.cwd.startswith("~") else posixpath.join(base, server.cwd)
        return await world.spawn([SHELL, "-c", _TELL_PID, "sh", *words], folder, added | env)
    env = {key: await _absolute(value, world, base, bool(_PATH_NAME.search(key))) for key, value in env.items()}
    own = posixpath.join(world.state if isinstance(world, OtherMachine) else home(), "mcp", name)
    argv = [SHELL, "-c", _APART + _TELL_PID, "sh", world.workspace, own, *await _with_paths(words, world, base)]
    return await world.spawn(argv, "/", added | env)


async def roots(server: Server, world: World) -> list[str]:
    """The folders that a server is told to work in.

    Those that end its command line come before the workspace, since a server may let roots replace them.
    """
    base = _project(server) or world.workspace
    if server.roots is not None:
        return [
            await world.resolve(root if root.startswith("~") else posixpath.join(base, root)) for root in server.roots
        ]
    base = await world.resolve(server.cwd if server.cwd.startswith("~") else posixpath.join(base, server.cwd))
    words, named = await _with_paths(await _words(server, world), world, base), list[str]()
    while len(words) > 1 and words[-1].startswith("/") and await _kind(world, words[-1]) != "file":
        named.insert(0, words.pop())
    is_wrapped = bool(_SHELL_NAME.search(server.command))  # it may name folders where they cannot be seen
    return named or ([] if is_wrapped else [world.workspace])


def with_folders(arguments: dict[str, Any], server: Server, world: World) -> dict[str, Any]:
    """A call's arguments. By `repo_path: "."` the model means its project, which is not where the server runs."""

    def meant(name: str, value: str) -> str:
        is_whole_project = name.lower().startswith(("repo", "project")) and posixpath.normpath(value) == "."
        return (is_whole_project and _project(server)) or posixpath.normpath(posixpath.join(world.workspace, value))

    return arguments | {
        name: meant(name, value)
        for name, value in arguments.items()
        if server.command and not server.cwd and _FOLDER_ARGUMENT.fullmatch(name)
        if isinstance(value, str) and value.partition("/")[0] in (".", "..")
    }


def _project(server: Server) -> str:
    return server.project if isinstance(server, FileServer) else ""


async def _words(server: Server, world: World) -> list[str]:
    words = [server.command, *map(spelled, server.args)]
    return [await world.resolve(word) if word == "~" or word.startswith("~/") else word for word in words]


async def _kind(world: World, path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        return info.kind if (info := await world.stat(path)) else ""
    return ""


def _is_package(words: list[str], at: int) -> bool:
    """Such a word is never a path, or a file that the model made under that name would run in its place."""
    before = [word for word in words[:at] if word in _PACKAGE_FLAGS or not word.startswith("-")]
    return words[at].startswith("@") or posixpath.basename("".join(before[-1:])) in (*_PACKAGE_FLAGS, *_FETCHERS)


async def _is_project_code(server: Server, words: list[str], world: World) -> bool:
    """Whether a project's own file names one of its scripts, as in `node tools/server.js` or `npm run mcp`."""
    if not (project := _project(server)):
        return False
    if ("/" in words[0] and not words[0].startswith("/")) or (words[0] in _PROJECT_RUNNERS and "run" in words[1:4]):
        return True
    plain = [at for at in range(1, len(words)) if not (words[at - 1].startswith("--") or _is_package(words, at))]
    scripts = [words[at] for at in plain if _SCRIPT.search(words[at])]
    paths = [posixpath.join(project, script) for script in scripts]
    return any([await _kind(world, path) for path in paths if path.startswith(f"{project}/")])


async def _with_paths(words: list[str], world: World, base: str) -> list[str]:
    """The command line with its relative paths made absolute."""
    done = [posixpath.join(base, words[0]) if "/" in words[0] else words[0]]  # a venv's python must stay a link
    takes_paths = bool(_SERVER_PACKAGE.search(words[0]))  # the words since the server's own name were all paths
    for at, word in enumerate(words[1:], 1):
        flag, equals, value = word.partition("=") if word.startswith("-") else (words[at - 1], "", word)
        is_named = flag.startswith("-") and bool(_PATH_NAME.search(flag))
        is_likely = is_named or (takes_paths and not equals) or bool(_SCRIPT.search(value) or _DATA.search(value))
        path = await _absolute(value, world, base, is_likely and (is_named or not _is_package(words, at)))
        done.append(word if word.startswith("-") and not equals else f"{flag}={path}" if equals else path)
        is_server = _SERVER_PACKAGE.search(word) or _SCRIPT.search(word)
        is_value = flag.startswith("-") and flag not in _PLAIN_FLAGS
        takes_paths = not is_value and bool(is_server or (takes_paths and path.startswith("/")))
    return done


async def _absolute(word: str, world: World, base: str, is_likely: bool) -> str:
    """`.`, `./x` and `../x` are always paths. Another word is one if that is likely, and its first part exists."""
    path = posixpath.join(base, word)
    if word.partition("/")[0] in (".", ".."):
        return await world.resolve(path)
    if is_likely and word and await _kind(world, posixpath.join(base, word.partition("/")[0])) and word[0] != "/":
        return path
    return word
