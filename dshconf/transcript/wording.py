"""Figures in words, the same in every format."""

from __future__ import annotations

import datetime

from dshconf.session.events import Usage, Withheld
from dshconf.util.text import count as count
from dshconf.util.text import first_line as first_line
from dshconf.util.text import total_cost as total_cost

PLAN_MARKS = {"completed": "✓", "in_progress": "▸"}


def shortened(lines: list[str], most: int) -> list[str]:
    """The first and the last lines, each of a length that can be read."""
    if (hidden := len(lines) - most) > 1:
        lines = [*lines[: most // 2], f"… {hidden:,} more lines", *lines[most // 2 + hidden :]]
    return [line if len(line) <= 400 else f"{line[:400]} …" for line in lines]


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def dollars(cost: float) -> str:
    return total_cost(cost, 0)


def withheld(event: Withheld) -> str:
    what = "the earlier reasoning" if event.reasoning else f"content of {count(len(event.texts), 'message')}"
    return f"the provider rejected {what}, so the model goes on without it"


def moment(time: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time, datetime.UTC)


def tokens(usage: Usage) -> str:
    cached = f" ({usage.cached / usage.input:.0%} cached)" if usage.cached and usage.input else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out"
