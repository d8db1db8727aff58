"""Help with typing: the history, long pastes, and the completion of commands and files."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import re
from collections.abc import AsyncGenerator, Iterable

import attrs
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from dshconf.commands import Commands
from dshconf.kernel import Context
from dshconf.transcript.wording import count
from dshconf.util.home import SECRET_NAME, SHORTEST_SECRET, private_folder, stored_keys
from dshconf.util.text import printable, sendable
from dshconf.world.base import World, run

_LONGEST_KEPT = 20_000  # characters of an entry in the history
# A command that sets a credential, or the shape that most providers' keys have.
_LOOKS_SECRET = re.compile(rf"^/.*({SECRET_NAME.pattern}|authorization)\S{{0,40}}[=:]|\bsk-[\w-]{{16}}", re.IGNORECASE)
_PASTE = re.compile(r"\[paste \d+: [\d,]+ \w+\]")
_MENTION = re.compile(r"(?:^|\s)@(\S*)$")
_LIST_FILES = ["sh", "-c", "rg --no-config --files | head -n 100000"]
_MOST_OFFERED = 50


class InputHistory(FileHistory):
    """The owner-only file of earlier input. An entry that holds a key is left out."""

    def __init__(self) -> None:
        path = private_folder() / "history"
        path.touch(0o600)
        path.chmod(0o600)
        super().__init__(path)

    def add(self, text: str) -> None:
        keys = [value for name, value in os.environ.items() if SECRET_NAME.search(name)] + [*stored_keys().values()]
        is_secret = any(len(key) >= SHORTEST_SECRET and key.strip() in text for key in keys)
        if len(text) > _LONGEST_KEPT or is_secret or _LOOKS_SECRET.search(text):
            return
        if self.get_strings()[-1:] != [text]:
            with contextlib.suppress(OSError):  # a full disk must not cost the message
                self.append_string(sendable(text))


@attrs.define
class Pastes:
    """The long pastes. Each stands in the input as a short label."""

    _texts: dict[str, str] = attrs.Factory(dict)

    def folded(self, text: str) -> str:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = len(text.splitlines())
        if lines <= 10 and len(text) <= 1000:
            return text
        label = (
            f"[paste {len(self._texts) + 1}: {count(lines, 'line') if lines > 1 else count(len(text), 'character')}]"
        )
        self._texts[label] = text
        return label

    def unfolded(self, text: str) -> str:
        return _PASTE.sub(lambda found: self._texts.get(found[0], found[0]), text)


@attrs.define(eq=False)
class Completions(Completer):
    """The completer of `/commands` and `@files`, as a row of the open agent."""

    _ctx: Context | None = None
    _files: list[str] | None = None  # listed once for each mention

    def mount(self, ctx: Context) -> None:
        ctx.need(World)
        self._ctx, self._files = ctx, None
        ctx.effect(lambda: setattr(self, "_ctx", None))

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if self._ctx and re.fullmatch(r"/[\w:-]*", typed := document.text):
            for name, command in sorted(self._ctx.need(Commands).by_name.items()):
                if name.startswith(typed[1:]):
                    yield Completion(f"/{name}", -len(typed), display_meta=command.help)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        if self._ctx and (found := _MENTION.search(document.current_line_before_cursor)):
            for path in await self._paths(self._ctx.need(World), found[1]):
                yield Completion(f'"{path}"' if " " in path else path, -len(found[1]), printable(path))
        else:
            self._files = None

    async def _paths(self, world: World, typed: str) -> list[str]:
        """What the folder holds that starts so, then the files anywhere whose paths contain it."""
        name = typed.rpartition("/")[2]
        folder, near = typed.removesuffix(name), []
        with contextlib.suppress(OSError, ValueError):
            for entry, kind in sorted((await world.entries(folder or ".")).items()):
                if entry.lower().startswith(name.lower()) and (name or not entry.startswith(".")):
                    near.append(folder + entry + "/" * (kind == "folder"))
        if name and self._files is None:
            self._files = []
            with contextlib.suppress(OSError):  # which a timeout is
                async with asyncio.timeout(10):
                    self._files = (await run(world, _LIST_FILES)).stdout.decode(errors="replace").splitlines()
        wanted = typed.lower()
        far = sorted((path for path in self._files or () if name and wanted in path.lower()), key=len)
        return list(itertools.islice(dict.fromkeys(near + far), _MOST_OFFERED))
