"""/rewind and /diff."""

from __future__ import annotations

import posixpath
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, approved
from dshconf.plugins.checkpoints.preview import FileDiff, one_line
from dshconf.util.errors import ConfigError

if TYPE_CHECKING:
    from dshconf.plugins.checkpoints.timeline import Timeline

_MOST_QUESTIONS = 10  # more conflicts are decided together
_LONGEST_DIFF = 100_000  # characters


async def rewind(ctx: Context, timeline: Timeline, line: str) -> str:
    words = line.split()
    if words == ["list"]:
        return "\n".join(map(str, await timeline.saved())) or "This session has not been rewound."
    point, *more = [word for word in words if word != "exact"] or ["turn"]
    if more:
        raise ConfigError("/rewind takes a step, undo, saved-N or list, and then exact if you like")
    preview, chosen = await timeline.preview(point, exact="exact" in words), []
    conflicts = preview.conflicts
    for group in [conflicts] if len(conflicts) > _MOST_QUESTIONS else [[conflict] for conflict in conflicts]:
        action = "\n".join(f"Rewind {one.name} too? It was {one.reason}." for one in group)
        diff = "".join(str(FileDiff("change", one.path, one.diff)) for one in group)
        if await _confirmed(ctx, action, "If you decline, it stays as it is.", diff):
            chosen += [one.path for one in group]
    if chosen:
        preview = await timeline.preview(point, overwrite=chosen)
    if not preview.count:
        return preview.outcome() if preview.changes else str(preview)
    if not await _confirmed(ctx, str(preview), "The files are saved first, so /rewind undo leads back."):
        return "Nothing was rewound."
    await timeline.rewind(preview)
    back = f"/rewind {(await timeline.saved())[-1].point if point == 'undo' else 'undo'} leads back."
    return preview.outcome().replace(".", f". {back}", 1)


async def _confirmed(ctx: Context, action: str, reason: str, diff: str = "") -> bool:
    return (await approved(ctx, Approval("rewind", action, reason, diff, once_only=True))).allowed


async def diff(timeline: Timeline, path: str) -> str:
    root, unquoted = PurePosixPath(timeline.store.root), path[1:-1] if path[:1] == path[-1:] in ("'", '"') else path
    files = await timeline.diff()
    if path:
        inside = posixpath.normpath(root / unquoted)
        files = [one for one in files if PurePosixPath(posixpath.normpath(root / one.path)).is_relative_to(inside)]
    if not files:
        return f"The agent has changed nothing{f' in {one_line(path)}' if path else ''}."
    summary = "".join(f"{one.action:6}  {one_line(one.path)}  +{one.added} -{one.removed}\n" for one in files)
    if len(text := "".join(map(str, files))) > _LONGEST_DIFF and len(files) > 1:
        text = "The whole diff is long; /diff PATH shows a part."
    return f"{summary}\n{text}".rstrip("\n")
