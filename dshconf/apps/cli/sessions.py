"""`dshconf sessions`: list, search, delete, salvage and trust."""

from __future__ import annotations

import itertools
import sys
from pathlib import Path

import attrs
import msgspec

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.session import store
from dshconf.session.search import excerpt
from dshconf.util.errors import ConfigError, Failure, nearest
from dshconf.util.text import print_json, printable, printable_json, render, sendable, user_path

_VERBS = ("search", "delete", "salvage", "trust")


@attrs.frozen(kw_only=True)
class Sessions:
    """The `sessions` command, which lists, searches and manages stored sessions."""

    limit: int | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.gt(0)))
    subagents: bool = False
    folder: str | None = None

    def run(self, launch: Launch) -> int:
        verb, *operands = launch.arguments or [""]
        output = output_format(launch.config)
        if launch.arguments and verb not in _VERBS:
            raise ConfigError(f"sessions cannot {verb!r}; {nearest(verb, _VERBS)}")
        if verb and not operands:
            raise ConfigError(f"write: dshconf sessions {verb} {'TEXT' if verb == 'search' else 'ID'}")
        if self.folder and not user_path(self.folder).is_dir():
            raise ConfigError(f"folder: {self.folder} is not a folder")
        if verb in ("", "search"):
            self._list(sendable(" ".join(operands)), output)
            return 0
        if self.folder:
            raise ConfigError(f"to {verb} a log of another folder, give its path in place of folder=")
        here = launch.config["workspace"]
        if worktree := launch.config["worktree"]:
            here = store.place_in(here, worktree)
        if verb == "trust":
            from dshconf.apps.cli.trust import review

            return review(store.find(operands[0], here), *operands[1:2])
        if verb == "delete" and "last" in operands and store.describe(store.find("last", here)).workspace != here:
            raise ConfigError(f"no session ran in {here}; name the one to delete by its id")
        paths = list(dict.fromkeys(store.find(operand, here) for operand in operands))
        for name in (_salvage(path, launch) for path in paths) if verb == "salvage" else _delete(paths, launch):
            print(printable_json(msgspec.json.encode({"session": name})) if output == "json" else printable(name))
        return 0

    def _list(self, text: str, output: str) -> None:
        entries = store.entries(user_path(self.folder) if self.folder else None)
        shown = (entry for entry in entries if self.subagents or not entry.is_subagent)
        found = list(itertools.islice((entry for entry in shown if excerpt(entry, text) is not None), self.limit))
        if output == "json":
            print_json(found)
        elif found:
            print(printable("\n".join(entry.row() for entry in found)))
        else:
            print("No session holds that text." if text else "There are no sessions yet.", file=sys.stderr)


def _delete(paths: list[Path], launch: Launch) -> list[str]:
    from dshconf.plugins.checkpoints.rewind import has_checkpoints

    checkpointed = {path.stem for path in paths if has_checkpoints(path)}
    store.delete(*paths)
    if checkpointed and checkpointed - {entry.parent.session for entry in store.entries() if entry.parent}:
        checkpointed -= run_async(_clean_checkpoints(launch))
    if checkpointed:
        remark = "a fork needs them, or they lie in another store, which `dshconf rewind clean` cleans"
        print(printable(f"The checkpoints of {', '.join(sorted(checkpointed))} stay: {remark}."), file=sys.stderr)
    return [path.stem for path in paths]


async def _clean_checkpoints(launch: Launch) -> set[str]:
    from dshconf.plugins.checkpoints.rewind import clean, open_store

    try:
        async with open_store(launch.config, launch.composer) as checkpoints:
            return set(await clean(checkpoints))
    except Failure as error:
        raise Failure(f"the logs are deleted, but not their checkpoints: {error}\nTry: dshconf rewind clean") from error


def _salvage(path: Path, launch: Launch) -> str:
    from dshconf.session.salvage import Salvage

    salvage = Salvage(render(launch.config["plugins"]["toolbox"]["notes"]["interrupted"]))
    name = salvage.copy(path, launch.config).stem
    lines = ", ".join(map(str, salvage.dropped)) or "none"
    print(f"Kept {len(salvage.events)} events. Lines left out: {lines}. Go on with resume={name}", file=sys.stderr)
    return name
