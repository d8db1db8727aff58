"""The `str_replace_editor` tool."""

from __future__ import annotations

import contextlib
import errno
import itertools
import posixpath
from collections.abc import AsyncIterator
from typing import Any, Literal, Protocol

import attrs

from dshconf.kernel import Context
from dshconf.models.base import Model
from dshconf.session.log import Log
from dshconf.toolbox import CallDisplay, Output, Tool, ToolError
from dshconf.tools.document import Document, diff
from dshconf.util.secrets import head
from dshconf.util.text import sendable
from dshconf.world.base import FileInfo, World

_NOTE_FOR = {errno.EROFS: "read_only", errno.EACCES: "denied", errno.ESTALE: "changed", errno.EFBIG: "too_large"}
_LONGEST_DIFF = 20_000
_CHARACTERS_PER_TOKEN, _SMALLEST_VIEW = 4, 4000
_MOST_MATCHES = 100_000
_positive = attrs.validators.optional(attrs.validators.gt(0))


class SeenFiles(Protocol):
    """Provided by the row that refuses to change a file which differs from what the agent saw."""

    def has_seen(self, path: str) -> bool: ...


@attrs.define(kw_only=True, eq=False, repr=False)
class Editor(Tool):
    """The tool that views, creates and edits text files, and lists folders."""

    opt_in = ("replace_all",)
    updates_secrets = True

    max_output: int = attrs.field(validator=attrs.validators.gt(1))  # characters
    max_file: int  # bytes
    unlisted: list[str] = attrs.Factory(list)  # besides names that start with a dot
    window_share: float | None = attrs.field(default=None, validator=_positive)  # the most of the context for a view
    max_listing: int | None = attrs.field(default=None, validator=_positive)  # characters
    max_line: int | None = attrs.field(default=None, validator=_positive)  # characters
    overwrite: bool = False  # `create` may replace a file that the agent has seen
    _ctx: Context = attrs.field(init=False, factory=Context)

    def mount(self, ctx: Context) -> None:
        super().mount(ctx)
        self._ctx = ctx

    @property
    def _view_size(self) -> int:
        if not (self.window_share and (model := self._ctx.get(Model))):
            return self.max_output
        share = int(model.context_window * self.window_share * _CHARACTERS_PER_TOKEN)
        return min(self.max_output, max(share, _SMALLEST_VIEW))

    @property
    def _longest_line(self) -> int:
        return min(self._view_size // 2, self.max_line or self._view_size)

    def is_read_only(self, arguments: dict[str, Any]) -> bool:
        return bool(arguments["command"] == "view")

    def call_display(self, arguments: dict[str, Any]) -> CallDisplay:
        command, path = arguments["command"], arguments["path"]
        title = f"{command} {path}"
        if command == "view":
            return CallDisplay("read", title, path, line=next(iter(arguments["view_range"] or ()), None))
        if command == "create":
            return CallDisplay("edit", title, path, new=arguments["file_text"] or "")
        return CallDisplay("edit", title, path, old=arguments["old_str"] or "", new=arguments["new_str"] or "")

    async def __call__(
        self,
        world: World,
        command: Literal["view", "create", "str_replace", "insert"],
        path: str,
        file_text: str | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: int | None = None,
        view_range: list[int] | None = None,
        replace_all: bool | None = None,
    ) -> str | Output:
        self._required(command, path=path.strip() or None)
        path = await world.resolve(path)
        try:
            info = await world.stat(path)
            if command == "create":
                file_text = self._required(command, file_text=file_text)
                self._refuse(command, new_str=not file_text and new_str)
                if not (info and self._may_overwrite(path)):
                    return await self._create(world, path, info, file_text)
            if info is None:
                raise ToolError(self.note("not_found", path=path), cause="not_found")
            if info.kind == "folder" and command == "view":
                return await self._list(world, path)
            document = Document.of(await world.read(path, self.max_file)) if info.kind == "file" else None
            if document is None:
                raise ToolError(self.note("not_text", path=path, kind=info.kind))
            if command == "view":
                return await self._view(path, document, view_range)
            if command == "create":
                self._refuse(command, old_str=old_str, insert_line=insert_line)
                return await self._edit(world, path, info, document, [(0, len(document.text))], file_text or "")
            self._refuse(command, file_text=not new_str and file_text)
            if command == "insert":
                self._refuse(command, old_str=old_str)
                line, new = self._required(command, insert_line=insert_line), self._required(command, new_str=new_str)
                start, new = self._insertion(document, line, new)
                return await self._edit(world, path, info, document, [(start, start)], new)
            self._refuse(command, view_range=replace_all and view_range not in ([0, 0], [1, -1]) and view_range)
            spans = self._matches(path, document, self._required(command, old_str=old_str or None), bool(replace_all))
            return await self._edit(world, path, info, document, spans, new_str or "")
        except OSError as error:
            if error.errno not in _NOTE_FOR:
                raise
            raise ToolError(self.note(_NOTE_FOR[error.errno], path=path, limit=self.max_file)) from error

    def _required(self, command: str, **argument: Any) -> Any:
        ((name, value),) = argument.items()
        if value is None:
            raise ToolError(self.note("missing", command=command, parameter=name), cause="bad_arguments")
        return value

    def _refuse(self, command: str, **arguments: object) -> None:
        """Another command's arguments that show another edit to be meant. Models fill unused ones with empty values."""
        if name := next((name for name, value in arguments.items() if value), None):
            raise ToolError(self.note("misplaced", command=command, parameter=name), cause="bad_arguments")

    def _may_overwrite(self, path: str) -> bool:
        seen = self._ctx.get(SeenFiles)
        return self.overwrite and seen is not None and seen.has_seen(path)

    async def _create(self, world: World, path: str, info: FileInfo | None, text: str) -> Output:
        if info:
            overwrite = self.overwrite and info.kind == "file" and self._ctx.get(SeenFiles) is not None
            raise ToolError(self.note("exists", path=path, overwrite=overwrite), cause="failed_edit")
        await world.write(path, text.encode())
        return self._changed("created", path, diff(path, Document(""), Document(text[:_LONGEST_DIFF]), 0, 0))

    async def _edit(
        self, world: World, path: str, info: FileInfo, before: Document, spans: list[tuple[int, int]], new: str
    ) -> Output:
        if not before.accepts(new):
            raise ToolError(self.note("encoding", path=path), cause="failed_edit")
        after = before.replaced(spans, new)
        await world.write(path, after.encoded(), replaces=info)
        return self._changed("edited", path, diff(path, before, after, spans[0][0], spans[-1][1]), len(spans))

    def _changed(self, note: str, path: str, change: str, count: int = 1) -> Output:
        meta = {"path": sendable(path), "diff": sendable(head(change, _LONGEST_DIFF))}
        return Output(self.note(note, path=path, count=count), meta=meta)

    def _matches(self, path: str, document: Document, old: str, every: bool) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for span in itertools.islice(document.matches(old), None if every else 20):
            if not (every and spans and span[0] < spans[-1][1]):
                spans.append(span)
            if len(spans) > _MOST_MATCHES:
                raise ToolError(self.note("too_many", path=path, limit=_MOST_MATCHES), cause="failed_edit")
        if len(spans) > 1 and not every:
            numbers, offered = (
                sorted({document.line_at(start) for start, _ in spans}),
                self.parameters.get("replace_all"),
            )
            raise ToolError(self.note("ambiguous", path=path, lines=numbers, replace_all=offered), cause="failed_edit")
        if not spans and not document.accepts(old):
            raise ToolError(self.note("encoding", path=path), cause="failed_edit")
        if not spans:
            line, lines = document.nearest(old) or (None, [])
            text = "\n".join(self._numbered(lines[:40], line))
            raise ToolError(self.note("no_match", path=path, line=line, text=text), cause="failed_edit")
        return spans

    def _insertion(self, document: Document, line: int, new: str) -> tuple[int, str]:
        if not 0 <= line <= document.text.count("\n") + 1:
            raise ToolError(self.note("bad_line", line=line, total=document.line_count), cause="failed_edit")
        start, new = document.end_of_line(line), new.removesuffix("\n").removesuffix("\r")
        after_unended_line = start == len(document.text) and document.text[-1:] not in ("", "\n")
        return start, f"\n{new}" if after_unended_line else f"{new}\n"

    async def _view(self, path: str, document: Document, span: list[int] | None) -> str:
        total = document.line_count
        if span and (len(span) != 2 or not 1 <= span[0] <= max(total, 1) or (span[1] != -1 and span[1] < span[0])):
            raise ToolError(self.note("bad_range", range=span, total=total), cause="bad_arguments")
        first, asked = span or (1, -1)
        last = total if asked == -1 else min(asked, total)
        wanted = document.lines(first, min(last, first + self._view_size // 8))
        if max(map(len, wanted), default=0) > self._longest_line and (log := self._ctx.get(Log)):
            await log.secrets.update()
        rows = self._numbered(wanted, first)
        shown = first + len(rows) - 1
        lines = [self.note("view", path=path, first=first, last=shown, total=total), *rows]
        if shown < last:
            lines.append(self.note("clipped", next=shown + 1, last=last))
        elif asked > total:
            lines.append(self.note("clamped", total=total))
        return "\n".join(lines)

    def _numbered(self, lines: list[str], first: int | None) -> list[str]:
        """As many rows as fit in the output."""
        rows: list[str] = []
        room, longest = self._view_size, self._longest_line
        for number, line in enumerate(lines, first or 1):
            if len(line) > longest:
                line = head(line, longest) + self.note("long_line", characters=len(line))
            if (room := room - len(line) - 9) < 0 and rows:
                break
            rows.append(f"{number:6}  {line}")
        return rows

    async def _list(self, world: World, path: str) -> str:
        rows = "\n".join([row async for row in self._rows(world, path, depth=2)])
        if len(rows) > (room := min(self._view_size, self.max_listing or self.max_output)):
            rows = rows[:room].rpartition("\n")[0] + "\n" + self.note("long_listing")
        return f"{self.note('listing', path=path)}\n{rows}"

    async def _rows(self, world: World, folder: str, depth: int) -> AsyncIterator[str]:
        for name, kind in sorted((await world.entries(folder)).items()):
            if name.startswith(".") or name in self.unlisted:
                continue
            path = posixpath.join(folder, name)
            yield f"{'d' if kind == 'folder' else 'f' if kind == 'file' else '?'}\t{path}"
            if kind == "folder" and depth > 1:
                with contextlib.suppress(OSError):
                    async for row in self._rows(world, path, depth - 1):
                        yield row
