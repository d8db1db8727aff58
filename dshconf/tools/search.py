"""The `grep` and `glob` tools, on ripgrep."""

from __future__ import annotations

import asyncio
import functools
import heapq
import posixpath
import re
from typing import ClassVar

import attrs
import msgspec

from dshconf.kernel import Context
from dshconf.permissions.effective import unreadable
from dshconf.session.log import Log
from dshconf.toolbox import Output, Tool, ToolCall, ToolError
from dshconf.toolbox.denials import CallDenials
from dshconf.util.secrets import settled
from dshconf.util.text import render
from dshconf.world.base import World

_OPTIONS = ("--no-config", "--no-messages", "--hidden", "--null")
_CUT = " [... "  # where ripgrep has cut a long line
_FIXED_FOLDERS = re.compile(r"(?:[^*?\[{\\!/]*/)*")


class _Found(msgspec.Struct, frozen=True):
    prefix: str  # makes a path that ripgrep printed into one that starts at the workspace
    records: list[bytes]
    whole: bool  # False if ripgrep was stopped early
    unreadable: bool  # it had to skip something
    withheld: list[str] = []  # files that match, but that a rule guards

    def path(self, printed: bytes) -> str:
        return self.prefix + printed.decode(errors="replace").removeprefix("./")


def _shown(line: bytes) -> str:
    """ripgrep may have cut a long line in the middle of a secret."""
    text = line.decode(errors="replace").removesuffix("\r")
    start, mark, rest = text.rpartition(_CUT)
    return settled(start) + mark + rest if text.endswith("]") else text


def _rows(found: _Found) -> list[str]:
    """`path:number:text` for each line, by path."""
    records = sorted((record.partition(b"\0") for record in found.records), key=lambda parts: parts[0])
    rows = ((found.path(file), line.decode(errors="replace").removesuffix("\r")) for file, _, line in records)
    return [":".join(filter(None, row)) for row in rows]


def _filter(glob: str) -> tuple[str, list[str]]:
    """The folder that a glob starts in, and the options that select its files there.

    `--glob` would also bring back the ignored files that it matches, so a file type stands in wherever it can.
    """
    rest = _FIXED_FOLDERS.sub("", glob, count=1)
    folder, name = glob.removesuffix(rest), rest.removeprefix("**/")
    if not rest:
        return folder, []
    if "/" in name or ":" in name or name.startswith("!"):
        return folder, [f"--glob={rest}"]
    depth = ["--max-depth=1"] if folder and "**" not in rest else []
    return folder, [f"--type-add=wanted:{name}", "--type=wanted", *depth]


@attrs.define(kw_only=True, eq=False, repr=False)
class _Ripgrep(Tool):
    read_only: ClassVar[bool] = True
    call_kind: ClassVar[str] = "search"
    updates_secrets: ClassVar[bool] = True

    program: str = "rg"
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    max_results: int = attrs.field(validator=attrs.validators.gt(0))
    max_scan: int = attrs.field(validator=attrs.validators.gt(0))  # bytes of results after which ripgrep is stopped
    _ctx: Context = attrs.field(init=False)

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx

    async def _search(self, world: World, path: str, glob: str, options: list[str], end: bytes) -> _Found:
        if "\0" in "".join([path, glob, *options]):
            raise ToolError(self.note("nul"))
        start, selection = _filter(glob)
        root = await world.resolve(start if start.startswith("~/") else posixpath.join(path, start))
        info = await world.stat(root)
        if info is None or info.kind == "other":
            raise ToolError(self.note("not_found", path=root), cause="not_found")
        folder, name = (root, "") if info.kind == "folder" else posixpath.split(root)
        # A second filter slows a listing by a sixth, and few names in .git have a dot: those are dropped afterwards.
        sifts = "--files" in options[:1] and "." in posixpath.basename(glob)
        argv = [self.program, *_OPTIONS, *options, *selection, *([] if sifts else ["--glob=!.git"]), f"./{name}"]
        try:
            async with asyncio.timeout(self.timeout):
                data, status = await self._run(world, argv, folder)
        except TimeoutError:
            raise ToolError(self.note("timeout", seconds=f"{self.timeout:g}")) from None
        records = data.split(end)[:-1]
        if sifts and b"/.git" in data:
            records = [record for record in records if b"/.git/" not in record + b"/"]
        prefix = posixpath.join(folder, "").removeprefix(posixpath.join(world.workspace, ""))
        return _Found(prefix, await self._permitted(folder, records), status is not None, status == 2)

    async def _permitted(self, folder: str, records: list[bytes]) -> list[bytes]:
        """A sandbox may lack the means to hide what a rule denies, or have been set up before the file was there."""
        if not (is_denied := await unreadable(self._ctx)):
            return records

        @functools.cache
        def may_show(file: bytes) -> bool:
            return not is_denied(posixpath.join(folder, file.decode(errors="surrogateescape").removeprefix("./")))

        return [record for record in records if may_show(record.partition(b"\0")[0])]

    async def _run(self, world: World, argv: list[str], folder: str) -> tuple[bytes, int | None]:
        """The output, and the status unless there was too much of it."""
        try:
            process = await world.spawn(argv, folder)
        except FileNotFoundError:
            raise ToolError(self.note("missing", program=self.program)) from None
        complaint = asyncio.ensure_future(process.stderr.read())
        try:
            process.stdin.close()
            return await process.stdout.readexactly(self.max_scan), None
        except asyncio.IncompleteReadError as ended:
            status, problem = await process.wait(), (await complaint).decode(errors="replace").strip()
            if status > 2 or (status == 2 and problem and not ended.partial):
                raise ToolError(self.note("failed", status=status, problem=problem[:2000])) from None
            return ended.partial, status
        finally:
            complaint.cancel()
            await process.close()

    def _report(self, found: _Found, lines: list[str], shown: int) -> str:
        if shown < len(found.records) or not found.whole:
            lines.append(self.note("clipped", shown=shown, total=len(found.records), whole=found.whole))
        return "\n".join([*(lines or [self.note("nothing")] * (not found.withheld)), *self._left_out(found)])

    def _left_out(self, found: _Found) -> list[str]:
        is_worded = bool(found.withheld) and "withheld" in self.notes  # an older session's config lacks the note
        notes = [self.note("withheld", paths=found.withheld)] if is_worded else []
        return [*notes, self.note("unreadable")] if found.unreadable else notes

    def _whole(self, found: _Found, lines: list[str]) -> Output:
        """For a program, which pays no tokens and would count a part or a note as the result."""
        if not found.whole:
            note = self.notes.get("too_many") or self.notes["clipped"]  # a stored config may lack the first
            text = render(note, limit=self.max_scan, shown=0, total=len(lines), whole=False)
            raise ToolError(text, cause="too_large")
        notes = "\n".join(self._left_out(found))
        return Output("\n".join(lines), meta={"notes": notes} if notes else {})

    def _paths(self, call: ToolCall, found: _Found) -> str | Output:
        if call.parent:
            return self._whole(found, [*map(found.path, sorted(found.records))])
        first = heapq.nsmallest(self.max_results, found.records)
        return self._report(found, [*map(found.path, first)], len(first))


@attrs.define(kw_only=True, eq=False, repr=False)
class Glob(_Ripgrep):
    """The tool that finds files by name."""

    async def __call__(self, call: ToolCall, pattern: str, path: str | None = None) -> str | Output:
        return self._paths(call, await self._search(call.world, path or ".", pattern, ["--files"], b"\0"))


@attrs.define(kw_only=True, eq=False, repr=False)
class Grep(_Ripgrep):
    """The tool that finds lines by pattern."""

    max_line: int = attrs.field(validator=attrs.validators.gt(0))
    max_output: int = attrs.field(validator=attrs.validators.gt(0))  # characters

    async def __call__(
        self,
        call: ToolCall,
        pattern: str,
        path: str | None = None,
        include: str | None = None,
        context: int | None = None,
        files_only: bool | None = None,
    ) -> str | Output:
        path, include, options = path or ".", include or "", ["--crlf", "--regexp", pattern]
        if files_only:
            found = await self._search(call.world, path, include, [*options, "--files-with-matches"], b"\0")
            return self._paths(call, await self._cleared(call, found))
        options += ["--with-filename", "--line-number", f"--context={max(context or 0, 0)}", "--no-context-separator"]
        options += [] if call.parent else [f"--max-columns={self.max_line}", "--max-columns-preview"]
        found = await self._cleared(call, await self._search(call.world, path, include, options, b"\n"))
        if call.parent:
            return self._whole(found, _rows(found))
        if _CUT.encode() in b"".join(found.records):
            await self._ctx.need(Log).secrets.update()
        return self._matches(found)

    async def _cleared(self, call: ToolCall, found: _Found) -> _Found:
        """Searching a folder must not show a file that would need approval to read."""
        denials = self._ctx.get(CallDenials)
        if not (denials and (is_guarded := await denials.uncleared(call))):
            return found
        files = {record.partition(b"\0")[0] for record in found.records}
        held = {file for file in files if is_guarded(posixpath.join(call.world.workspace, found.path(file)))}
        records = [record for record in found.records if record.partition(b"\0")[0] not in held]
        return msgspec.structs.replace(found, records=records, withheld=sorted(map(found.path, held)))

    def _matches(self, found: _Found) -> str:
        """Lines under their file's name. The sort is stable, and ripgrep prints the lines of a file in order."""
        lines: list[str] = []
        shown, room, newest = 0, self.max_output, b""
        for record in heapq.nsmallest(self.max_results, found.records, key=lambda record: record.partition(b"\0")[0]):
            file, _, line = record.partition(b"\0")
            rows = [found.path(file)] if file != newest else []
            rows += [_shown(line)] if line else []  # a binary file has none
            if (room := room - sum(map(len, rows))) < 0 and shown:
                break
            lines += rows
            shown, newest = shown + 1, file
        return self._report(found, lines, shown)
