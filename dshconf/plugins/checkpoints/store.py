"""The harness's end of the worker, which runs in the world with the right to write to the store."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from dshconf.permissions.policy import Policy
from dshconf.plugins.checkpoints import worker_code
from dshconf.plugins.checkpoints.activity import Activity
from dshconf.plugins.workspace import DEEPEST
from dshconf.util.errors import Failure
from dshconf.util.home import home, private_folder, write_private
from dshconf.util.text import last_line
from dshconf.world.base import OtherMachine, Process, World, run
from dshconf.world.repository import git_folder, top_folder

# It runs outside the sandbox, in which the workspace and the store are separate mounts that no link can join.
_LINK = """\
import json, os, sys
for path, link in json.load(sys.stdin).items():
    try:
        os.path.lexists(link) or os.link(path, link, follow_symlinks=False)
    except OSError:
        print(json.dumps(path))
"""
_REBUILDABLE = """
    node_modules bower_components .venv venv .tox .nox __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis
    build dist target .next .nuxt .svelte-kit .turbo .parcel-cache .gradle .terraform .cache htmlcov coverage
    *.egg-info *.pyc *.o *.obj *.class
"""


@attrs.frozen(kw_only=True)
class Limits:
    """The most that a snapshot, its backups and the whole store may hold."""

    files: int = attrs.field(validator=attrs.validators.gt(0))
    megabytes: float = attrs.field(validator=attrs.validators.gt(0))
    file_megabytes: float = attrs.field(validator=attrs.validators.gt(0))
    backup_files: int = attrs.field(default=50_000, validator=attrs.validators.gt(0))
    backup_megabytes: float = attrs.field(default=1000, validator=attrs.validators.ge(0))
    store_megabytes: float = attrs.field(default=5000, validator=attrs.validators.gt(0))


@attrs.define(kw_only=True, eq=False, repr=False)
class Settings:
    """The fields of the checkpoints row that its store and worker need."""

    store: str | None = None  # default: `checkpoints` in the world's state folder
    python: str | None = None  # default: the harness's own where the world has it, or else `python3`
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    limits: Limits
    rebuildable: list[str] = attrs.Factory(list)  # more names of ignored files and folders that need no backup

    @property
    def all_rebuildable(self) -> list[str]:
        return [*_REBUILDABLE.split(), *self.rebuildable]


class Snapshot(msgspec.Struct, frozen=True):
    """The worker's answer to a request for a snapshot."""

    tree: str
    whole: str
    record: str
    paths: int  # how many it looked at


class Owner(msgspec.Struct, frozen=True):
    """A session's checkpoints are kept while its log exists, or that of a fork of it."""

    log: str
    parent: str = ""


def _nearest(world: World) -> World:
    """A container's workspace is a folder here, so its checkpoints can outlast it and need nothing of its image."""
    return (world.nearby() if isinstance(world, OtherMachine) else None) or world


@attrs.define(eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
class Store:
    """One session's checkpoints of one folder. The worker starts with the first request."""

    settings: Settings
    world: World = attrs.field(converter=_nearest)
    session: str
    owner: Owner
    root: str = attrs.Factory(lambda self: self.world.workspace, takes_self=True)
    wide: bool = False  # cover the whole repository, of which the root is a subfolder
    top: str = attrs.field(init=False, default="")  # of that repository; known once the worker runs
    uncopied: dict[str, bool] = attrs.field(init=False, factory=dict)  # too much to copy, and whether it is hard-linked
    _python: str = attrs.field(init=False, default="")
    _clock: tuple[float, float] = attrs.field(init=False, default=(0, 0))  # the world's lead, and the error in that
    _process: Process | None = attrs.field(init=False, default=None)
    _turn: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)

    @property
    def host(self) -> World:
        """The world with nothing hidden."""
        return self.world.under(Policy(mode="full-access"))

    @property
    def _state(self) -> str:
        return self.world.state if isinstance(self.world, OtherMachine) else str(home())

    async def path(self, *parts: str) -> str:
        return "/".join([await self.host.resolve(self.settings.store or self._usual_path()), *parts])

    def _usual_path(self) -> str:
        """Cleaning forgets the sessions whose logs are not here, so each installation has its own remote store."""
        if not isinstance(self.world, OtherMachine):
            return f"{self._state}/checkpoints"
        name = private_folder() / "checkpoints.name"
        if not name.exists():
            write_private(name, f"checkpoints-{os.urandom(8).hex()}")
        return f"{self._state}/{name.read_text().strip()}"

    async def rewinds(self) -> list[dict[str, Any]]:
        """The session's rewinds, oldest first: where each went `to`, the tree `before` it and its `paths`."""
        try:
            data = await self.host.read(await self.path("rewinds", self.session), limit=1 << 30)
        except FileNotFoundError:
            return []
        return [json.loads(line) for line in data.splitlines()]

    async def snapshot(self, previous: str = "", since: float = 0, activities: Sequence[Activity] = ()) -> Snapshot:
        """Record the files, and which changes from the `previous` tree, taken at `since`, these activities made."""
        if not self._process:
            await self._survey()
        lead, error = self._clock
        timed = [[one.start + lead - error, one.end + lead + error, *one.reach()] for one in activities]
        answer = await self.ask("snapshot", self.wide, previous, since + lead - error, timed)
        if (uncopied := answer.pop("uncopied", None)) is not None:
            links, failed = {path: link for path, link in uncopied.items() if link}, set()
            if links:
                made = await run(self.host, [self._python, "-I", "-S", "-c", _LINK], json.dumps(links).encode(), "/")
                failed = set(links if made.status else map(json.loads, made.stdout.splitlines()))
            self.uncopied = {path: path in links and path not in failed for path in uncopied}
        return Snapshot(**answer)

    async def _survey(self) -> None:
        _, self.top = await self.ask("survey")
        if isinstance(self.world, OtherMachine):  # asked again, as the first answer waited for the worker to start
            sent, (there, _), back = time.time(), await self.ask("survey"), time.time()
            self._clock = there - (sent + back) / 2, (back - sent) / 2

    async def widen(self) -> None:
        """Let the worker read and write the whole repository."""
        if not self.wide:
            if not self.top:
                await self._survey()
            async with self._turn:
                self.wide = True
                await self._stop()

    async def make_folder(self, path: str, mode: str = "") -> None:
        if not await self.host.stat(path):
            made = await run(self.host, ["mkdir", "-p", *(["-m", mode] if mode else []), path], cwd="/")
            if made.status:
                raise Failure(os.fsdecode(made.stderr).strip())

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of the worker. Raises `Failure`."""
        async with self._turn:
            if self._process and self._process.stdout.at_eof():  # it ended between requests, as with a lost link
                await self._stop()
            try:
                async with asyncio.timeout(self.settings.timeout):
                    process = self._process or await self._start()
                    process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
                    if not (line := await process.stdout.readline()):
                        await process.wait()  # which raises if the link to it was lost
                        last_words = last_line(os.fsdecode(await process.stderr.read()))
                        raise Failure(f"the checkpoint worker ended: {last_words or 'it was killed'}")
            except BaseException as error:
                await self._stop()  # its next line would answer the wrong request
                if isinstance(error, TimeoutError):
                    raise Failure(f"it took over plugins.checkpoints.timeout={self.settings.timeout:g} s") from None
                if isinstance(error, OSError):
                    raise Failure(str(error)) from error
                raise
        answer = json.loads(line)
        if "error" in answer:
            raise Failure(answer["error"])
        return answer["result"]

    async def aclose(self) -> None:
        if self._process and not self._process.stdout.at_eof():
            with contextlib.suppress(Failure):  # only the next session's speed depends on it
                await self.ask("remember")
        await self._stop()

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.close()

    async def _shared_git(self) -> list[str]:
        """The sandbox opens a worktree's git folder only while that points back, which a wiped one does not."""
        git = await git_folder(self.host, top := await top_folder(self.world))
        return [git] if git != f"{top}/.git" and git.endswith("/.git") and await self.host.stat(git) else []

    async def _start(self) -> Process:
        store, policy = await self.path(), self.world.policy
        await self.make_folder(store, "700")
        if policy.mode != "full-access":
            with contextlib.suppress(PermissionError, FileNotFoundError):
                await self.world.entries(store)
                raise Failure(f"the agent could read the store {store}; add it to permissions.hidden")
            hidden = list(policy.hidden)
            if self.settings.store:
                hidden = [path for path in hidden if await self.host.resolve(path) != store]
            writable = (store, self.root, *[self.top] * bool(self.wide and self.top), *await self._shared_git())
            policy = attrs.evolve(policy, mode="workspace-write", writable=writable, hidden=tuple(hidden))
        world, ours = self.world.under(policy), os.path.realpath(sys.executable)
        python = self._python = self.settings.python or (ours if await world.stat(ours) else "python3")
        is_ours = python == ours and not isinstance(world, OtherMachine)  # then it can run our bytecode
        settings = {
            "store": store,
            "root": self.root,
            "hidden": [*policy.hidden, self._state, store],
            "limits": attrs.asdict(self.settings.limits) | {"depth": DEEPEST},
            "rebuildable": self.settings.all_rebuildable,
            "session": self.session,
            "owner": msgspec.structs.asdict(self.owner),
        }
        try:
            self._process = await world.spawn([python, "-I", "-S", "-X", "utf8", "-c", worker_code.BOOT])
        except FileNotFoundError:
            raise Failure(
                f"{python} is not installed where the workspace is; install Python 3.9 or later there, "
                "set plugins.checkpoints.python=PATH, or turn checkpoints off with '~plugins.checkpoints'"
            ) from None
        self._process.stdin.write(json.dumps([worker_code.modules(is_ours), is_ours, settings]).encode() + b"\n")
        return self._process
