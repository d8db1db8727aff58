"""The terminal: finished rows scroll away above the live rows, the input and the status line."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Protocol

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ConditionalCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.formatted_text import ANSI, to_plain_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.menus import CompletionsMenuControl
from prompt_toolkit.layout.processors import ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from dshconf.apps.chat.dialogs import Dialogs
from dshconf.apps.chat.input import Completions, InputHistory, Pastes
from dshconf.apps.chat.paint import Painter
from dshconf.util.text import printable

KEYS = """\
enter       send; during a turn, steer its next step
ctrl-j      new line (also alt-enter, or \\ then enter)
esc         cancel the turn (also ctrl-c)
tab         complete a /command or an @file
up, ctrl-r  recall or search what you typed before
ctrl-g      edit the draft in $VISUAL or $EDITOR
!COMMAND    run it in the agent's shell, and share the output
ctrl-o      unfold the last turn's reasoning and output
shift-tab   turn plan mode on or off
ctrl-d      leave (also ctrl-c twice)"""
_STYLE = {
    "prompt": "bold ansiblue",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "noreverse bold bg:default fg:ansicyan",
    "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:ansicyan",
}


class Listener(Protocol):
    """The screen's controller, which supplies its live rows and gets its input."""

    def live(self) -> list[str]: ...
    def status(self) -> str: ...
    def submit(self, text: str) -> None: ...
    def unfold(self) -> None: ...
    def leave(self) -> None: ...
    def cancel(self) -> bool:
        """Whether there was something to cancel."""


class _Output(Vt100_Output):
    """It sends a frame in one piece, so that nothing flickers, and it outlives the terminal."""

    held = False

    def flush(self) -> None:
        if not self.held:
            with contextlib.suppress(OSError):
                super().flush()


class _Stray(io.TextIOBase):
    """Takes what plugins print or log, from any thread."""

    def __init__(self, write: Callable[[list[str]], None]) -> None:
        self._write, self._line = write, ""

    def write(self, text: str) -> int:
        *lines, self._line = (self._line + text).split("\n")
        self._write([printable(line) for line in lines])
        return len(text)


class Screen:
    """The prompt_toolkit application: it draws the rows, and hands keys and lines to its listener."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._pastes, self._history = listener, Pastes(), InputHistory()
        self._finished: collections.deque[str] = collections.deque()
        self._drawn, self._columns = ANSI(""), 0  # the live rows of the last frame, and its width
        self._leaving = False  # ctrl-c was the last key
        terminal = open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
        self._output = _Output(terminal, Vt100_Output.from_pty(terminal).get_size, enable_bell=False, enable_cpr=False)
        self.painter, self.completions = Painter(lambda: self._output.get_size().columns - 1), Completions()
        self._buffer = Buffer(
            history=self._history,
            completer=ConditionalCompleter(self.completions, Condition(lambda: not self.dialogs.open)),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=lambda _: setattr(self, "_leaving", False),
        )
        self.dialogs: Dialogs = Dialogs(self.painter, self._buffer, self.write)
        self._app: Application[None] = Application(
            self._layout(),
            Style.from_dict(_STYLE),
            key_bindings=self._keys(),
            output=self._output,
            erase_when_done=True,
            min_redraw_interval=0.05,
            before_render=self._before_frame,
            after_render=self._after_frame,
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.1  # how long esc waits to be the start of another key

    async def run(self) -> None:
        """Until it is cancelled, or the terminal is gone."""
        with self._catching_prints(), contextlib.suppress(EOFError):
            await self._app.run_async(set_exception_handler=False, handle_sigint=False)

    def write(self, rows: list[str]) -> None:
        """Add finished rows, and redraw soon."""
        self._finished += rows
        self._app.invalidate()

    def flush(self) -> None:
        rows = [self._finished.popleft() for _ in range(len(self._finished))]
        self._output.write_raw("".join(f"{row}\r\n" for row in rows))
        self._output.flush()

    def signal(self, codes: str) -> None:
        """Send control codes that draw nothing."""
        self._output.write_raw(codes)
        self._output.flush()

    def give_back(self, text: str) -> None:
        """Put a message that was not sent into the input again."""
        self._buffer.document = Document("\n".join(filter(None, [self._pastes.folded(text), self._buffer.text])))

    @contextlib.contextmanager
    def _catching_prints(self) -> Iterator[None]:
        before = sys.stdout, sys.stderr
        sys.stdout = sys.stderr = _Stray(self.write)
        try:
            yield
        finally:
            sys.stdout, sys.stderr = before

    def _before_frame(self, app: Application[None]) -> None:
        before, self._columns = self._columns, self._output.get_size().columns
        rewrapped = 0  # rows that the terminal added as it narrowed, which nearly all but xterm do
        if self._columns < before and "XTERM_VERSION" not in os.environ:
            widths = (min(get_cwidth(row), before) for row in to_plain_text(self._drawn).split("\n") if row)
            rewrapped = sum((width - 1) // self._columns for width in widths if width)
        if self._finished or rewrapped:  # `run_in_terminal` would leave raw mode, and echo what is being typed
            self._output.held = True
            app.renderer.erase()
            self._output.cursor_up(rewrapped)
            self._output.erase_down()
            self.flush()

    def _after_frame(self, _: Application[None]) -> None:
        self._output.held = False
        self._output.flush()

    def _above(self) -> ANSI:
        rows = self.dialogs.rows() or self._listener.live()
        self._drawn = ANSI("\n".join(rows[-max(self._output.get_size().rows - 6, 1) :]) or " ")
        return self._drawn

    def _below(self) -> ANSI:
        text = "Press ctrl-c again to leave." if self._leaving else self._listener.status()
        return ANSI(self.painter.span(f"  {self.painter.cut(text, 2)}", "dim"))

    def _layout(self) -> Layout:
        search = SearchToolbar()
        hidden = ConditionalProcessor(PasswordProcessor("•"), Condition(lambda: self.dialogs.is_secret))
        entry = Window(
            BufferControl(self._buffer, [hidden], search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=12),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:prompt", "  " if line or wraps else "❯ ")],
        )
        above = Window(FormattedTextControl(self._above), dont_extend_height=True)
        menu = Window(
            CompletionsMenuControl(), height=Dimension(max=8), dont_extend_height=True, style="class:completion-menu"
        )
        below = Window(FormattedTextControl(self._below), height=1)
        return Layout(HSplit([above, entry, search, menu, below], align=VerticalAlign.TOP), entry)

    def _keys(self) -> KeyBindings:
        keys, buffer, listener = KeyBindings(), self._buffer, self._listener
        typing, asked = has_focus(buffer), Condition(lambda: self.dialogs.open is not None)
        keys.add("enter", filter=typing)(self._enter)
        keys.add("c-j", filter=typing)(lambda _: buffer.insert_text("\n"))
        keys.add("escape", "enter", filter=typing)(lambda _: buffer.insert_text("\n"))
        keys.add(Keys.BracketedPaste, filter=typing)(lambda event: buffer.insert_text(self._pastes.folded(event.data)))
        keys.add("escape", filter=typing & ~has_completions)(lambda _: listener.cancel())
        keys.add("escape", filter=has_completions)(lambda _: buffer.cancel_completion())
        keys.add("c-c", filter=typing)(self._interrupt)
        keys.add("c-d", filter=typing & Condition(lambda: not buffer.text))(lambda _: listener.leave())
        keys.add("c-o")(lambda _: listener.unfold())
        keys.add("c-g", filter=typing & ~asked)(self._edit)
        keys.add("c-x", "c-e", filter=typing & ~asked)(self._edit)
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        keys.add("s-tab", filter=~has_completions & ~asked)(lambda _: listener.submit("/plan"))
        keys.add("up", filter=asked)(lambda _: self.dialogs.move(-1))
        keys.add("down", filter=asked)(lambda _: self.dialogs.move(1))
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        buffer = self._buffer
        text, menu = self._pastes.unfolded(buffer.text), buffer.complete_state
        if menu and menu.current_completion and not menu.current_completion.display_meta_text:  # a file
            buffer.complete_state = None
            buffer.insert_text("" if menu.current_completion.text.endswith("/") else " ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif self.dialogs.open:
            self.dialogs.answer(text)
        elif text.strip():
            self._history.add(text)
            buffer.reset()
            self._listener.submit(text.rstrip())

    def _edit(self, _: KeyPressEvent) -> None:
        self._buffer.document = Document(self._pastes.unfolded(self._buffer.text))
        self._buffer.open_in_editor().add_done_callback(self._edited)

    def _edited(self, editing: asyncio.Task[None]) -> None:
        if not editing.cancelled() and (error := editing.exception()):
            self.write(self.painter.text(f"The draft could not be edited: {error}", "red"))

    def _interrupt(self, _: KeyPressEvent) -> None:
        if self._listener.cancel():
            return
        if self._buffer.text:
            self._buffer.reset()
        elif self._leaving:
            self._listener.leave()
        else:
            self._leaving = True
