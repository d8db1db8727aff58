"""What /context shows: the parts of the next request, and their shares of the window."""

from __future__ import annotations

import collections

import msgspec

from dshconf.kernel import Context
from dshconf.models.base import Model
from dshconf.plugins.context.gauge import Gauge, length, weight
from dshconf.session.events import AssistantMessage, ToolResult, select
from dshconf.session.log import Log
from dshconf.toolbox import Toolbox
from dshconf.toolbox.prompt import Prompt

_BYTES_A_TOKEN = 4
_BAR = 20  # characters for the whole request


def breakdown(ctx: Context) -> str:
    sizes, log, gauge = _sizes(ctx), ctx.need(Log), ctx.get(Gauge)
    last = next(select(reversed(log.history.messages), AssistantMessage), AssistantMessage()).usage
    counted = (gauge.tokens if gauge else last.input + last.output) if last.input else 0
    size, window = sizes.total() or 1, ctx.need(Model).context_window
    tokens, width = counted or size // _BYTES_A_TOKEN, max(map(len, sizes))
    rows = [
        f"{name:<{width}}  {round(tokens * part / size):>9,}  {part / size:>4.0%}  {'█' * round(_BAR * part / size)}"
        for name, part in sizes.most_common()
        if part
    ]
    how = "The total rests on the provider's count, and is split by size." if counted else "All are estimated by size."
    head = f"About {tokens:,} of the window's {window:,} tokens ({tokens / window:.0%}). {how}"
    return "\n".join([head, *map(str.rstrip, rows)])


def _sizes(ctx: Context) -> collections.Counter[str]:
    """In bytes."""
    sizes = collections.Counter({"system prompt": length(ctx.need(Prompt).text())})
    for spec in ctx.need(Toolbox).specs:
        server = spec.name.split("__")[1] if spec.name.startswith("mcp__") else ""
        sizes[f"tool definitions of {server}" if server else "tool definitions"] += len(msgspec.json.encode(spec))
    tools: dict[str, str] = {}  # by call
    for message in ctx.need(Log).history.messages:
        if isinstance(message, AssistantMessage):
            tools |= {call.id: call.meant.name[:40] for call in message.calls}
            name = "replies and calls"
        elif isinstance(message, ToolResult):
            name = f"results of {tools.get(message.call, 'tools')}"
        else:
            name = "your messages" if message.source == "user" else message.source
        sizes[name] += weight(message)
    return sizes
