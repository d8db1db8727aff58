"""What the model reads of a command's output, for the `bash` and `job` tools alike."""

from __future__ import annotations

import re
from collections.abc import Callable

import attrs

from dshconf.kernel import Context
from dshconf.session.log import Log
from dshconf.tools.clip import Clip
from dshconf.tools.screen import UNFINISHED_CODE, has_controls, rendered, without_codes
from dshconf.tools.spill import Spill
from dshconf.util.secrets import head, settled, tail

_FRAMES = 500_000  # bytes at each end that may turn out to be progress frames
_MOST_FRAMES = 8_000_000  # the same, once the first bytes were mostly frames
_LONGEST_FRAME = 4096  # characters
_BREAK = re.compile(r"[\r\n]|\x1b\[")


@attrs.define(eq=False, repr=False)
class _FrameClip(Clip):
    """It keeps far more of output that redraws itself. Other output costs one look, however long it is."""

    def add(self, data: bytes) -> None:
        if self.size <= _FRAMES < self.size + len(data):  # all of it is still in `start`, so the room can grow
            text = (self.start + data[: _FRAMES - self.size]).decode(errors="replace")
            if has_controls(text) and 2 * len(rendered(text)) < len(without_codes(text)):
                self.spare = _MOST_FRAMES
        super().add(data)

    def _trim_head(self, text: str) -> str:
        """Without the frame or the escape code that a cut has split."""
        starts = [found.start() for found in _BREAK.finditer(text, max(len(text) - _LONGEST_FRAME, 0))]
        return head(text, starts[-1]) if starts else text

    def _trim_tail(self, text: str) -> str:
        found = _BREAK.search(text, 0, _LONGEST_FRAME)
        return tail(text, len(text) - found.start()).removeprefix("\n") if found else text


def new_clip(ctx: Context, limit: int) -> Clip:
    """It also keeps what the spill row would save."""
    spill = ctx.get(Spill)
    return _FrameClip(limit, _FRAMES, spill.max_file if spill else 0)


def needs_secrets(clip: Clip) -> bool:
    """Whether a cut, or a frame drawn over it, could leave part of a secret that is not known yet."""
    return clip.size > clip.limit or has_controls(clip.start.decode("latin-1"))


@attrs.define(eq=False, repr=False)
class CommandOutput:
    """The text of a clip as a terminal would leave it. It is emitted first, so a listener may lift the clip's limit."""

    ctx: Context
    clip: Clip
    clipped: Callable[[int], str]  # words a gap of that many bytes, where no spill row is mounted
    is_unfinished: bool = False
    held: str = attrs.field(init=False, default="")  # half a secret or escape code at the end of unfinished output
    printed: str = attrs.field(init=False)
    is_cut: bool = attrs.field(init=False, default=False)
    _spill: Spill | None = attrs.field(init=False, default=None)  # set if there is more to save

    def __attrs_post_init__(self) -> None:
        self.ctx.emit(self)
        self.printed = self.clip.text(self._gap, self._clean).removesuffix("\n")

    async def text(self, status: str = "") -> str:
        """With the status, and the place where all of it is saved if it is too long."""
        saved = await self._spill.save(bytes(self.clip.start), self.clip.size) if self._spill else ""
        return "\n".join(filter(None, [self.printed, status, saved]))

    def _clean(self, text: str) -> str:
        """Secrets are masked before anything is drawn over them. Codes may split one, so then none is obeyed."""
        if self.is_unfinished:
            code = found[0] if (found := UNFINISHED_CODE.search(text)) else ""
            plain = without_codes(text := text.removesuffix(code))
            ready = settled(plain)
            text, self.held = text if ready == plain else ready, plain[len(ready) :] + code
        if not has_controls(text):
            return text
        masked = self.ctx.need(Log).secrets.mask(plain := without_codes(text))
        return rendered(text if masked == plain else masked)

    def _gap(self, size: int) -> str:
        self.is_cut, self._spill = True, self.ctx.get(Spill)
        return self._spill.gap(size) if self._spill else self.clipped(size)
