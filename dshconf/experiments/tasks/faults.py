"""Signs in a verifier's output that it could not do its job. The code under test can print them too, so each is only
a reason to look at an untouched copy."""

from __future__ import annotations

import re
import shlex

import attrs

from dshconf.experiments.tasks.task import Task

_RUNNERS = r"python[\d.]*|pytest|tox|gradle|uvx?|node|np[mx]|yarn|pnpm|jest|mocha|vitest|go|cargo|java|mvn|c?make"
_COMMAND = re.compile(
    r"^(?P<script>.*?): (?:line \d+: |\d+: )?(?:exec: )?['‘]?(?P<name>[\w.+-]+)['’]?: "
    r"(?:(?:command )?not found|No such file or directory)$",
    re.MULTILINE,
)
_MODULE = re.compile(r"^(?:(/\S+): |.*Error: )No module named '?(pytest|nose2?|tox|nox|coverage|hypothesis)\b.*", re.M)
_TEMP = re.compile(
    r"^(?=.*(?:Permission denied|Read-only file system|Operation not permitted|EACCES|EROFS))"
    r".*?(?<![\w.-])((?:/var)?/tmp)(?:/[\w.+-]+)?(?![\w./+-]).*",
    re.MULTILINE | re.IGNORECASE,
)
_IN_TESTS_DIR = r"(?:/\S*/verifier-\w+)?/tests/[^\s'\":]+"
_OWN_FILE = re.compile(
    rf"^.*(?:can't open file|Cannot find module) '{_IN_TESTS_DIR}'.*"
    rf"|^.*(?:sh|\d): {_IN_TESTS_DIR}: (?:Permission denied|No such file or directory|cannot execute).*"
    rf"|^{_IN_TESTS_DIR}: line \d+: \w+: unbound variable"
    rf'|^  File "{_IN_TESTS_DIR}", line \d+\n(?:    .*\n)*(?:Syntax|Indentation|Tab)Error.*',
    re.MULTILINE,
)
_USAGE = re.compile(
    r"^ERROR: file or directory not found: .*|^.*error: unrecognized arguments: .*(?=\n  inifile)", re.M
)
_LIBRARY = re.compile(r"^.*Error: No module named '(numpy|pandas|scipy|sklearn|torch|requests|httpx|yaml|PIL)'", re.M)
_NETWORK = re.compile(
    r"^.*(?:Could not resolve (?:host|proxy)|Temporary failure (?:in name resolution|resolving)|EAI_AGAIN"
    r"|Network is unreachable|E: Failed to fetch|error sending request for url).*",
    re.MULTILINE,
)
_BUSY = re.compile(r"Address already in use|EADDRINUSE|Cannot allocate memory|fork: (?:retry: )?Resource|\d Killed ")
_DISK = re.compile(r"^.*(?:No space left on device|Disk quota exceeded|ENOSPC).*", re.MULTILINE)
_OTHERS = {
    "a file of the verifier is missing or broken": _OWN_FILE,
    "the disk is full": _DISK,
    "the verifier has no temp folder": re.compile(r"^.*No usable temporary directory.*", re.MULTILINE),
}


@attrs.frozen
class FaultLine:
    """A line that points to a fault of the machine."""

    cause: str
    line: str
    probe: str | None = None  # a command that fails where the fault is real

    def __str__(self) -> str:
        return f"{self.cause}: {' '.join(self.line.split())[-200:]}"


def find_sign(task: Task, output: str) -> FaultLine | None:
    """The first sign in the output. The task must have been staged."""
    for found in _COMMAND.finditer(output):
        name, in_tests = found["name"], re.search(r"(^|/)tests/.*\.sh$", found["script"])
        # In a container, to install a program may be the task.
        needed = re.fullmatch(_RUNNERS, name) or (in_tests and not (task.image or task.environment))
        if needed and (found[0].endswith("not found") or found["script"].endswith("env")):
            return FaultLine(f"the verifier needs {name}", found[0], _if_named(task, name, f"command -v {name}"))
    if missing := _MODULE.search(output):
        python, name = missing[1] or "python3", missing[2]
        probe = shlex.join([python, "-c", f"import {name}"]) if "/workspace/" not in python else None
        return FaultLine(f"the verifier needs {name}", missing[0], probe and _if_named(task, name, probe))
    if task.tests and (usage := _USAGE.search(output)):  # the agent can add neither tests nor pytest's options
        return FaultLine("pytest refuses the test command", usage[0])
    library = _LIBRARY.search(output)
    if library and not (task.image or task.environment or library[1].lower() in task.instruction.lower()):
        return FaultLine(f"the verifier needs {library[1]}", library[0])
    if denied := _TEMP.search(output):
        probe = _if_named(task, denied[1], f'rm "$(mktemp {denied[1]}/probe.XXXXXX)"')
        return FaultLine(f"the verifier cannot write to {denied[1]}, and should use $TMPDIR", denied[0], probe)
    if task.solvable and (offline := _NETWORK.search(output)):  # a test that need not pass may print it too
        return FaultLine("the verifier cannot reach the network", offline[0])
    return next((FaultLine(cause, line[0]) for cause, sign in _OTHERS.items() if (line := sign.search(output))), None)


def may_be_transient(output: str) -> bool:
    """Whether the verifier met a fault that may have passed by now, when no untouched copy would show it any more."""
    return any(sign.search(output) for sign in (_NETWORK, _DISK, _BUSY))


def tests_text(task: Task) -> str:
    """The test command and the start of each file of the staged tests."""
    texts = [task.tests.command] if task.tests else []
    for path in filter(lambda path: path.is_file(), (task.folder / "tests").rglob("*")):
        with path.open(errors="replace") as file:
            texts.append(file.read(100_000))
    return "\n".join(texts)


def _if_named(task: Task, word: str, probe: str) -> str | None:
    """What the tests never mention may be the agent's own idea."""
    return probe if re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-])", tests_text(task)) else None
