"""What a tool call would do: its commands, paths and address."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
from collections.abc import Iterable

import attrs
import msgspec

from dshconf.plugins.rules.programs import Programs
from dshconf.plugins.rules.rule import Rule, lies_in, split_pattern, takes_in
from dshconf.plugins.rules.shell import UNKNOWN, Part, Script, joined
from dshconf.toolbox import Output, ToolCall
from dshconf.tools.shell import InheritsShell
from dshconf.world.base import World, exists

_LONGEST_PATH = 4096
_UPWARDS = re.compile(r"(^|/)\.\.(/|$)")
_MENTIONED = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_SHELLS_OWN = re.compile(r"HOME|E?UID|PPID|S?RANDOM|SECONDS|LINENO|SHELLOPTS|GROUPS|BASH\w*|EPOCH\w+|_")


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which of a tool's arguments is what."""

    command: str = ""
    path: str = ""  # several have spaces between them; each may hold a list
    url: str = ""
    shell: bool = False  # it keeps its folder and variables between calls
    confined: bool = True  # it acts through the world
    fixed: bool = False  # its commands run in a sandbox that exists already, which no approval can widen
    dry_run: bool = False  # it changes nothing but through `World.write`, so it can be tried to get its diff
    like: str = ""  # another tool, whose rules also hold for its calls that have a command

    @property
    def may_widen(self) -> bool:
        return self.confined and not self.fixed


@attrs.define(eq=False, repr=False)
class ParsedCall:
    """A tool call, taken apart for the rules."""

    call: ToolCall
    arguments: Arguments
    programs: Programs
    command: str = attrs.field(init=False)
    parts: list[Part] = attrs.field(init=False, factory=list)
    state: dict[str, str] = attrs.field(init=False, factory=dict)  # of the shell, once it has been asked
    held: str = attrs.field(init=False, default="")  # what the shell had left to say when it was asked
    _inherited: set[str] = attrs.field(init=False, factory=set)

    def __attrs_post_init__(self) -> None:
        self.command = self._value(self.arguments.command)
        self._read({})

    def _value(self, name: str) -> str:
        value = self.call.arguments.get(name)
        return "" if value is None else str(value)

    @property
    def url(self) -> str:
        return self._value(self.arguments.url)

    def _paths(self) -> list[str]:
        values = (self.call.arguments.get(name) for name in self.arguments.path.split())
        return [str(path) for value in values for path in (value if isinstance(value, list) else [value]) if path]

    def _read(self, variables: dict[str, str], missing: Iterable[str] = ()) -> list[str]:
        self.parts, entered = [], []
        if self.command:
            script = Script(self.command, self.programs, {"HOME": "~"} | variables, set(missing))
            self.parts, self._inherited, entered = script.parts, script.inherited, script.entered
        if paths := self._paths():
            writes = [] if self.call.tool.is_read_only(self.call.arguments) else paths
            self.parts.append(Part([], ".", paths, writes))
        self.parts = self.parts or [Part([], ".")]
        return entered

    async def settle(self) -> None:
        """Read the command again, knowing the shell's real folder and variables, and which `cd` would fail."""
        if self.state or not self.command:
            return
        world = self.call.world
        self.state = await self._ask_shell() if self.arguments.shell else await self._starting_state()
        variables = {"TMPDIR": world.temp} | self.state
        entered = [folder for folder in self._read(variables) if UNKNOWN not in folder and "mktemp" not in folder]
        if missing := [folder for folder in entered if not await is_folder(world, folder)]:
            self._read(variables, missing)

    async def folder(self) -> str:
        """Where the command would start, unless that is the workspace."""
        await self.settle()
        folder = self.state.get("PWD", "")
        return "" if folder == self.call.world.workspace else folder.replace(UNKNOWN, "?")

    def _names(self) -> list[str]:
        return sorted({"PWD", *self._inherited, *_MENTIONED.findall(self.command)})

    async def _starting_state(self) -> dict[str, str]:
        tool, world = self.call.tool, self.call.world
        if isinstance(tool, InheritsShell) and (state := await tool.inherited(world)):
            return {name: state.env.get(name, "") for name in self._names()} | {"PWD": state.folder}
        return {"PWD": world.workspace}

    async def _ask_shell(self) -> dict[str, str]:
        world, names = self.call.world, self._names()
        file, values = f"{world.temp}/.dshconf-shell", " ".join(f'"${{{name}-}}"' for name in names)
        stamp = os.urandom(6).hex()  # tells this answer from an earlier one
        query = f"{{ \\builtin printf '%s\\0' {stamp} {values} >| {shlex.quote(file)}; }} 2>/dev/null"
        output = await self.call.tool.invoke(self.running(query, world))
        self.held += output.text if isinstance(output, Output) else output
        try:
            echoed, *found = (await world.read(file, 1 << 24)).decode(errors="replace").split("\0")
        except OSError:
            return {"PWD": UNKNOWN}
        return dict(zip(names, found, strict=False)) if echoed == stamp else {"PWD": UNKNOWN}

    async def move_shell(self, old: World) -> None:
        """Give this call's shell the folder, exported variables and functions of the one in that world."""
        file = shlex.quote(f"{old.temp}/.dshconf-shell")
        save = f"{{ \\builtin export -p; \\builtin declare -f; \\builtin printf 'cd %q\\n' \"$PWD\"; }} >| {file}"
        output = await self.call.tool.invoke(self.running(save, old))
        self.held += output.text if isinstance(output, Output) else output
        await self.call.tool.invoke(self.running(f"\\builtin source {file}", self.call.world))

    def running(self, command: str, world: World) -> ToolCall:
        return attrs.evolve(self.call, arguments=self.call.arguments | {self.arguments.command: command}, world=world)

    def carried_to(self, world: World) -> str:
        """The command for that world's shell, led by the folder and the variables that it relies on."""
        if not (self.arguments.shell or isinstance(self.call.tool, InheritsShell)):
            return self.command
        here, state = self.call.world, {}
        for name, value in self.state.items():  # the temp folder may have another name there
            moves = value.startswith("/") and lies_in(value, here.temp, ()) and not lies_in(value, here.workspace, ())
            if not _SHELLS_OWN.fullmatch(name) and (value or name == "PWD" or name in self._inherited):
                state[name] = shlex.quote(world.temp + value[len(here.temp) :] if moves else value)
        lines = [f"cd {state.pop('PWD').replace(UNKNOWN, '?')} || exit"]
        lines += [f"{name}={value}" for name, value in state.items()]
        return "\n".join([*lines, self.command])

    async def matches(self, rule: Rule, part: Part, strict: bool = False) -> bool:
        """If `strict`, as for an allow rule, every path of the part must match."""
        if rule.url and not (self.url and rule.matches_url(self.url)):
            return False
        if rule.command and not rule.matches_command(part.words, self.programs, strict):
            return False
        world = self.call.world
        if rule.covers:
            folder = await world.resolve(rule.covers)
            lost = world.workspace if UNKNOWN in part.folder else part.folder  # assume the worst
            operands = await self._absolute(lost, self._operands(part))
            if not any(takes_in(path, folder) for path in operands):
                return False
        if rule.path:
            start, wild = split_pattern(rule.path)
            start = await world.resolve(start)
            named = part.writes if rule.write else [*self._operands(part), *part.reads, *part.writes]
            paths = await self._absolute(part.folder, named)
            found = [lies_in(path, start, wild) for path in (*paths, *[await world.resolve(path) for path in paths])]
            return all(found) and bool(found) if strict else any(found)
        return True

    def _operands(self, part: Part) -> list[str]:
        values = [word.partition("=")[2] for word in part.words if word.startswith("--")]
        return [*self.programs.operands(part.words), *values] if part.words else []

    async def _absolute(self, folder: str, words: list[str]) -> list[str]:
        """Links are followed in all but the last part."""
        paths = []
        for path in (joined(folder, word) for word in words if 0 < len(word) < _LONGEST_PATH):
            if UNKNOWN not in path:
                parent, name = posixpath.split(f"{path}/" if path == "~" else path)
                paths.append(posixpath.normpath(posixpath.join(await self.call.world.resolve(parent), name)))
        return paths

    async def refused_writes(self) -> list[str]:
        """The paths that it would write to and that the sandbox keeps read-only."""
        world, refused = self.call.world, []
        written = {joined(part.folder, word): bool(part.words) for part in self.parts for word in part.writes}
        for path, by_program in written.items():
            if UNKNOWN in path or path.startswith(("/dev/", "/proc/")) or await world.may_write(path):
                continue
            if by_program and await world.may_write(posixpath.dirname((await self._absolute(".", [path]) or ["."])[0])):
                continue  # removing or replacing a link leaves its target alone
            try:
                await exists(with_home(world), path)
            except OSError:  # hidden, which no approval of a write lifts
                continue
            refused.append(await world.resolve(path))
        return refused

    async def removed(self) -> set[str]:
        """The paths that it deletes or moves away."""
        found = [await self._absolute(part.folder, self.programs.removed(part.words)) for part in self.parts]
        return {path for paths in found for path in paths}

    def _opened(self) -> list[str]:
        """The paths that it names and may read, each up to its first wildcard."""
        paths = []
        for part in self.parts:
            operands = [] if set(part.words[:1]) & set(self.programs.textual) else self._operands(part)
            for word in (*part.reads, *operands):
                if 0 < len(word) < _LONGEST_PATH and UNKNOWN not in (path := joined(part.folder, word)):
                    paths.append(split_pattern(path)[0] if self.command and "/" in path else path)
        return paths

    async def refused_reads(self) -> list[str]:
        """The paths that it would read, and that are out of sight only because they lie in the home folder."""
        world, refused = self.call.world, []
        if not world.policy.hide_home:
            return []
        if any(map(_UPWARDS.search, opened := self._opened())):
            await self.settle()
            opened = self._opened()
        for path in dict.fromkeys(opened):
            leads_out = path.startswith(("~", "/")) and not lies_in(path, world.workspace, ())
            if (leads_out or not self.command or _UPWARDS.search(path)) and await is_private(world, path):
                refused.append(await world.resolve(path))
        return refused


def with_home(world: World) -> World:
    """The world in which the home folder is in sight, for telling it from what is hidden for good."""
    return world.under(attrs.evolve(world.policy, home_readable=("~",))) if world.policy.hide_home else world


async def is_private(world: World, path: str) -> bool:
    """Whether it is out of sight only because it lies in the home folder."""
    try:
        await exists(world, path)
    except PermissionError:
        with contextlib.suppress(OSError):
            return await exists(with_home(world), path)
    except OSError:
        pass
    return False


async def is_folder(world: World, path: str) -> bool:
    try:
        info = await world.stat(path)
    except OSError:
        return False
    return info is not None and info.kind == "folder"
