"""`dshconf rewind ID@STEP`: undo a session's changes after a step, or copy that step's files into a new folder."""

from __future__ import annotations

import signal
import sys
from fnmatch import fnmatchcase

import attrs

from dshconf.apps.base import Launch, run_async
from dshconf.plugins.checkpoints.preview import Change
from dshconf.plugins.checkpoints.rewind import clean, open_store, open_timeline
from dshconf.session import store
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable


@attrs.frozen
class Rewind:
    """The `rewind` command."""

    confirm: bool = True  # ask first
    exact: bool = False  # undo the changes of others too
    overwrite: list[str] = attrs.Factory(list)  # patterns of the conflicts to rewind without a question

    def run(self, launch: Launch) -> int:
        (target,) = launch.operands("ID@STEP")
        session, _, point = target.rpartition("@")
        if target == "clean":
            run_async(_clean(launch))
            return 0
        if not session:
            raise ConfigError(f"give ID@STEP, such as {target}@3; the step may also be turn, undo, saved-N or list")
        session = store.name_of(store.find(session, launch.config["workspace"], launch.config["worktree"]))
        if launch.config["out"]:
            run_async(_export(launch, session, point, self.exact))
        else:
            run_async(_list(launch, session) if point == "list" else self._rewind(launch, session, point))
        return 0

    async def _rewind(self, launch: Launch, session: str, point: str) -> None:
        async with open_timeline(launch.config, launch.composer, session, _named_workspace(launch)) as timeline:
            preview = await timeline.preview(point, self.exact)
            if chosen := [conflict.path for conflict in preview.conflicts if self._chooses(conflict)]:
                preview = await timeline.preview(point, overwrite=chosen)
            print(printable(str(preview)), flush=True)
            if preview.count:
                if self.confirm and not sys.stdin.isatty():
                    raise Failure("nothing was rewound; add app.confirm=false to go ahead without a terminal")
                if self.confirm and not _agrees("Rewind?"):
                    raise Failure("nothing was rewound")
                back = f"saved-{len(await timeline.saved()) + 1}" if point == "undo" else "undo"
                print(f"To go back afterwards: dshconf rewind {timeline.store.session}@{back}", flush=True)
                await timeline.rewind(preview)
            if preview.changes:
                print(printable(preview.outcome()))
            if preview.conflicts:
                print("To rewind those too, add 'app.overwrite=[PATH, ...]' or 'app.overwrite=[*]'.")
            if preview.lost:
                raise Failure(f"the rewind is not complete; paths that it could not rewind: {len(preview.lost)}")

    def _chooses(self, conflict: Change) -> bool:
        if any(pattern == conflict.path or fnmatchcase(conflict.path, pattern) for pattern in self.overwrite):
            return True
        if not (self.confirm and sys.stdin.isatty()):
            return False
        print(printable(f"{conflict.name} was {conflict.reason}. Rewinding it would do this:\n{conflict.diff}"), end="")
        return _agrees(f"Rewind {printable(conflict.name)} too?")


def _named_workspace(launch: Launch) -> str | None:
    named = any(arg.startswith("workspace=") for arg in launch.config.args)
    return str(launch.config["workspace"]) if named else None


def _agrees(question: str) -> bool:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
    finally:
        signal.signal(signal.SIGINT, before)


async def _list(launch: Launch, session: str) -> None:
    async with open_timeline(launch.config, launch.composer, session, _named_workspace(launch)) as timeline:
        print(printable("\n".join(map(str, await timeline.saved())) or "This session has not been rewound."))


async def _export(launch: Launch, session: str, point: str, backups: bool) -> None:
    out = launch.config["out"]
    async with open_timeline(launch.config, launch.composer, session, launch.config["workspace"]) as timeline:
        print(printable(await timeline.export(point, out, backups)))


async def _clean(launch: Launch) -> None:
    async with open_store(launch.config, launch.composer) as checkpoints:
        print(f"Deleted sessions whose checkpoints were removed: {len(await clean(checkpoints))}.")
