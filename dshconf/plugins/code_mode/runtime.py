"""The program that runs a script in the world, on any Python from 3.8 up. It imports only the standard library.

It exchanges lines of JSON with the harness: the first that it reads holds the script, and each later one answers a
request. All that the script prints goes to standard error.
"""

from __future__ import annotations

import builtins
import itertools
import json
import linecache
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any

_SCRIPT = "<script>"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Python's audit events, by what they do. The number says how many of the leading arguments are paths.
_PROGRAMS = {"subprocess.Popen", "_posixsubprocess.fork_exec", "ctypes.dlsym"}
_PROGRAMS |= {f"os.{name}" for name in ("system", "exec", "spawn", "posix_spawn", "fork", "forkpty", "kill", "killpg")}
_NETWORK = {f"socket.{name}" for name in ("connect", "bind", "sendto", "sendmsg", "getaddrinfo", "gethostbyname")}
_CHANGES = {
    **{f"os.{name}": 1 for name in ("remove", "rmdir", "mkdir", "chmod", "chown", "truncate", "utime")},
    **dict.fromkeys(["os.setxattr", "os.removexattr", "shutil.rmtree"], 1),
    **dict.fromkeys(["os.rename", "os.link", "os.symlink"], 2),
}


class ToolError(Exception):
    """A call that failed or was refused."""

    def __init__(self, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.cause = cause


class Result(str):
    """The text that a tool gave."""

    call: str
    notes: str  # what was said about it, such as an exit code
    meta: dict[str, Any]
    has_images: bool

    @property
    def exit_code(self) -> Any:
        return self.meta.get("exit_code")

    def json(self) -> Any:
        return json.loads(self)


class Harness:
    """The script's end of the pipes. Any thread may ask."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.setup = json.loads(self._input.readline())
        self._numbers, self._sending = itertools.count(), threading.Lock()
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, kind: str, name: str, args: Iterable[Any] = (), arguments: dict[str, Any] | None = None) -> Any:
        number = next(self._numbers)
        request = {"number": number, "kind": kind, "name": name, "args": args, "arguments": arguments or {}}
        line = json.dumps(request, default=os.fspath, allow_nan=False, ensure_ascii=False).encode(errors="replace")
        if len(line) > self.setup["longest"]:
            raise ToolError(self.setup["notes"]["too_large"], "bad_arguments")
        answer = self._waiting[number] = queue.SimpleQueue()
        with self._sending:
            self._output.write(b"%d\n%s" % (len(line), line))
            self._output.flush()
        return answer.get()

    def _listen(self) -> None:
        for line in self._input:
            number, answer = json.loads(line)
            self._waiting.pop(number).put(answer)
        os._exit(1)


class Function:
    """A tool, as the script sees it."""

    def __init__(self, harness: Harness, name: str) -> None:
        self._harness, self.__name__ = harness, name

    def __call__(self, /, *args: Any, **arguments: Any) -> Any:
        answer = self._harness.ask("call", self.__name__, args, arguments)
        if answer["is_error"]:
            raise ToolError(answer["text"], answer["meta"].get("cause", ""))
        if "value" in answer["meta"]:
            return answer["meta"]["value"]
        result = Result(answer["text"])
        result.call, result.meta, result.has_images = answer["call"], answer["meta"], answer["has_images"]
        result.notes = answer["notes"]
        return result


class Confinement:
    """An audit hook that leaves programs, the network and changes to files to the tools, where the rules see them."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._notes = harness, harness.setup["notes"]
        self._temp, self._workspace = os.path.realpath(harness.setup["temp"]), os.getcwd()

    def hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            self._check(args[0], bool(args[2] & _WRITING))
        elif event in ("os.listdir", "os.scandir"):
            self._check(args[0] or ".", False)
        elif event == "sqlite3.connect" and args[0] not in ("", ":memory:"):
            path, _, options = os.fsdecode(args[0]).partition("?")
            self._check(path[5:] if path.startswith("file:") else path, "mode=ro" not in options)
        elif event in _CHANGES:
            if event not in ("os.remove", "os.rmdir") or args[1] == -1:  # or else it is a step of a checked rmtree
                for path in args[: _CHANGES[event]]:
                    self._check(path, True)
        elif event in _PROGRAMS or event in _NETWORK:
            raise PermissionError(self._notes["no_programs" if event in _PROGRAMS else "no_network"])

    def _check(self, path: Any, writes: bool) -> None:
        if isinstance(path, int) or not (writes or self._harness.setup["guarded"]):
            return
        path = os.path.realpath(os.fsdecode(path))
        if writes and path != os.devnull and (_inside(path, self._workspace) or not _inside(path, self._temp)):
            raise PermissionError(f"{path}: {self._notes['no_writing']}")
        if self._harness.setup["guarded"] and self._harness.ask("guarded", path):
            raise PermissionError(f"{path}: {self._notes['guarded']}")


def _inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def namespace(harness: Harness) -> dict[str, Any]:
    def parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        from concurrent.futures import ThreadPoolExecutor

        def one(item: Any) -> Any:
            try:
                return function(item)
            except ToolError as error:
                return error
            except Exception as error:
                return ToolError(f"{type(error).__name__}: {error}", "failed")

        with ThreadPoolExecutor(harness.setup["parallel"]) as pool:
            return list(pool.map(one, items))

    def tools(query: str = "") -> Any:
        return harness.ask("describe", query)

    def help(thing: Any = "") -> None:
        if isinstance(thing, (Function, str)):
            builtins.print(tools(getattr(thing, "__name__", str(thing))))
        else:
            builtins.help(thing)

    def print(*values: Any, **options: Any) -> None:
        builtins.print(*values, **options)
        for result in (value for value in values if isinstance(value, Result)):
            if result.notes:
                builtins.print(result.notes)
            if result.has_images:
                harness.ask("show", result.call)

    functions = {known: Function(harness, name) for known, name in harness.setup["functions"].items()}
    helpers = {helper.__name__: helper for helper in (parallel, tools, help, print, ToolError)}
    return {"__name__": "__main__", **functions, **helpers}


def main() -> int:
    harness = Harness()
    code, names = harness.setup["code"], namespace(harness)
    linecache.cache[_SCRIPT] = len(code), None, code.splitlines(True), _SCRIPT
    os.environ["TMPDIR"] = harness.setup["temp"]
    sys.addaudithook(Confinement(harness).hear)
    try:
        exec(compile(code, _SCRIPT, "exec", dont_inherit=True), names)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _SCRIPT]
        sys.stderr.writelines([*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)])
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
