"""`dshconf doctor`: what would stop this config from working here, and what to do about it."""

from __future__ import annotations

import os
import tempfile

import attrs
import msgspec

from dshconf.agent import Agent
from dshconf.apps.base import Launch, run_async
from dshconf.apps.connection import Check, check_connection
from dshconf.kernel import Context
from dshconf.session.config import Config
from dshconf.util import extras
from dshconf.util.errors import Failure
from dshconf.util.home import home
from dshconf.util.settings import typed
from dshconf.util.text import print_json, printable
from dshconf.world.base import World, run, unconfined
from dshconf.world.local.world import Local


class Program(msgspec.Struct, forbid_unknown_fields=True):
    """A system program to look for, and the rows that need it."""

    remedy: str
    needed_by: list[str] = []


class Extra(msgspec.Struct, forbid_unknown_fields=True):
    """An optional Python dependency to look for, and the rows that need it."""

    module: str
    needed_by: list[str] = []


@attrs.frozen(kw_only=True, field_transformer=typed)
class Doctor:
    """The `doctor` command: what works on this machine, with a remedy for what does not."""

    ask: bool
    question: str
    timeout: float = attrs.field(validator=attrs.validators.gt(0))
    programs: dict[str, Program]
    extras: dict[str, Extra]
    toolchains: list[str] = attrs.Factory(list)  # commands that must work in the sandbox if they do outside

    def run(self, launch: Launch) -> int:
        launch.operands()
        checks = run_async(self._checks(launch))
        if launch.config["output"] == "json":
            print_json(checks)
        else:
            width = max(len(check.name) for check in checks)
            for check in checks:
                label = "FAILED" if check.status == "failed" else check.status
                print(printable(f"{label:6}  {check.name:{width}}  {check.detail}"))
                if check.remedy:
                    print(printable(f"{'':{width + 8}}  -> {check.remedy}"))
        return int(any(check.status == "failed" for check in checks))

    async def _checks(self, launch: Launch) -> list[Check]:
        config = launch.config
        checks = await check_connection(config, launch.composer, self.question if self.ask else "", self.timeout)
        checks += [_state_folder(), *await self._world(launch)]
        for name, extra in self.extras.items():
            if extras.is_installed(extra.module):
                checks.append(Check(f"extra {name}", "ok", "installed"))
            else:
                checks.append(_missing(f"extra {name}", extra.needed_by, extras.install_command(name), config))
        if all(check.status != "failed" for check in checks if check.name not in ("key", "endpoint", "reply")):
            checks.append(await _rows(launch))  # or else it would repeat a failure
        return checks

    async def _world(self, launch: Launch) -> list[Check]:
        """Programs are run where the agent would run them, which may be another machine."""
        config, ctx = launch.config, Context()
        try:
            rows = {key: launch.composer.build(config, key) for key in ("permissions", "world")}
            ctx.provide(Config, config)
            await ctx.mount(rows)
            world = ctx.need(World)
            if (probe := await run(world, ["sh", "-c", ":"])).status:
                raise Failure(f"no command runs: {probe.stderr.decode(errors='replace').strip()}")
            programs = [await _program(world, name, program, config) for name, program in self.programs.items()]
            return [_sandbox(rows["world"], world), *programs, *await _toolchains(world, self.toolchains)]
        except (Failure, OSError) as error:
            detail, _, remedy = str(error).partition("\n")
            return [Check("sandbox", "failed", detail, remedy or "check workspace=, permissions= and world=")]
        finally:
            await ctx.close()


def _sandbox(row: object, world: World) -> Check:
    if world.policy.mode == "full-access":
        return Check("sandbox", "note", "none, under permissions=full-access")
    backend = row.sandbox() if isinstance(row, Local) else row
    detail = f"{type(backend).__name__.lower()}, {world.policy.mode}"
    if limits := getattr(backend, "limits", None):
        return Check("sandbox", "note", f"{detail}; {'; '.join(limits)}", "install bubblewrap: apt install bubblewrap")
    return Check("sandbox", "ok", detail)


async def _toolchains(world: World, commands: list[str]) -> list[Check]:
    """Looks from inside the sandbox for what it hides: folders on PATH, and files that their programs need."""
    if world.policy.mode == "full-access":
        return []
    inside = await _working(world, commands)
    failed = [command for command in commands if command.partition(" ")[0] not in inside]
    outside = await _working(unconfined(world), failed)
    if lost := [name for name in outside if name not in inside]:
        remedy = "add their folders to permissions.readable, or take them out of permissions.hidden"
        return [Check("PATH", "note", f"out of reach or broken in the sandbox: {', '.join(lost)}", remedy)]
    return [Check("PATH", "ok", "its folders and toolchains work in the sandbox")]


async def _working(world: World, commands: list[str]) -> list[str]:
    """The folders on PATH whose first file can be read, and the commands that succeed."""
    script = """for command; do { $command >/dev/null 2>&1 && echo "${command%% *}"; } & done; wait
    IFS=:; for folder in $PATH; do set -- "$folder"/*; (: <"$1") 2>/dev/null && echo "$folder"; done"""
    found = await run(world, ["sh", "-c", script, "sh", *commands], cwd="/")
    return sorted(set(os.fsdecode(found.stdout).splitlines()))


async def _program(world: World, name: str, program: Program, config: Config) -> Check:
    try:
        finished = await run(world, [name, "--version"])
    except OSError:
        return _missing(name, program.needed_by, program.remedy, config)
    said = (finished.stdout or finished.stderr).decode(errors="replace").strip().partition("\n")[0]
    if finished.status:
        return _missing(name, program.needed_by, program.remedy, config, f"does not run ({said})")
    return Check(name, "ok", said)


def _missing(name: str, needed_by: list[str], remedy: str, config: Config, problem: str = "not installed") -> Check:
    if users := [key for key, _ in config.rows() if key in needed_by]:
        return Check(name, "failed", f"{problem}; needed by {' and '.join(users)}", remedy)
    return Check(name, "note", f"{problem}; optional", remedy)


def _state_folder() -> Check:
    folder = home()
    try:
        for path in (folder, folder / "sessions"):
            tempfile.TemporaryFile(dir=next(place for place in (path, *path.parents) if os.path.exists(place))).close()
    except OSError as error:
        remedy = "make it a folder that you own, or set DSHCONF_HOME to one"
        return Check("state", "failed", f"cannot write in {folder}: {error.strerror}", remedy)
    if folder.exists() and folder.stat().st_mode & 0o077:
        return Check("state", "note", f"other users can look into {folder}", f"chmod 700 {folder}")
    return Check("state", "ok", str(folder))


async def _rows(launch: Launch) -> Check:
    try:
        async with Agent(launch.config, launch.composer, dry=True):
            return Check("config", "ok", "every row mounts")
    except (Failure, OSError) as error:
        return Check("config", "failed", str(error), "correct that setting; --dump-config shows them all")
