"""The `dshconf` command."""

import gc
import io
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from dshconf.util.errors import ConfigError, Failure
from dshconf.util.text import printable
from dshconf.util.version import __version__

if TYPE_CHECKING:
    from dshconf.compose.arguments import Arguments
    from dshconf.compose.composer import HydraComposer
    from dshconf.session.config import Config

_USAGE = """\
usage: dshconf [COMMAND | "A TASK"] [KEY=VALUE ...] [OPTION ...]
  task=TEXT, task_file=PATH or stdin   run one turn; with none, chat
  workspace=DIR, output=json|events    resume=ID|last, fork=ID@STEP
  tools=[bash,editor]                  limits.steps=, .cost=, .seconds=
  model.name=, model.base_url=         prompt.sections.NAME=true|false
  -m KEY=A,B suite=DIR                 trials=N, concurrency=N, budget=, out=DIR
  --patch FILE, --config-dir DIR       --dump-config, --like ID, --hydra-help
"""
_MULTIRUN = "hydra.mode=MULTIRUN"
_LIKE_A_SWEEP = ("estimate", "tune")  # the commands that take a sweep's overrides
_IN_A_PROJECT = ("run", "web", "acp", "request", "doctor")  # the commands that take a project's settings
_SCREEN = 24, 80
_GROUPS = ("app", "profile", "model", "tools", "prompt", "permissions", "world", "bundle", "patch")


def main() -> NoReturn:
    gc.disable()  # start-up only makes objects that last; `dispatch` turns collection back on
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own CLI would load click and rich
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (Failure, OSError) as error:
        print(f"dshconf: {printable(str(error))}", file=sys.stderr)
        status = error.status if isinstance(error, Failure) else 1
    gc.freeze()  # spares the last collection at exit
    sys.exit(status)


def dispatch(args: list[str]) -> int:
    if "--version" in args:
        print(f"dshconf {__version__}")
        return 0

    from dshconf.compose import hydra_node, unused
    from dshconf.compose.arguments import Arguments
    from dshconf.compose.composer import HydraComposer
    from dshconf.session.overrides import spelled_out

    arguments = Arguments.parse(args := spelled_out(args))
    composer = HydraComposer(tuple(arguments.config_dirs))
    if "help" in arguments.switches or arguments.operands[:1] == ["help"]:
        print(_help({group: composer.options(group) for group in _GROUPS}))
        return 0
    if opening := _bare_task(arguments, composer):
        arguments = Arguments.parse(args := [f"task={arg}" if arg == opening else arg for arg in args])
    if "--shell-completion" in arguments.options:
        from dshconf.compose.completion import complete

        return complete(arguments.options["--shell-completion"])
    if "hydra-help" in arguments.switches or "--info" in arguments.options:
        from dshconf.compose.hydra_options import describe

        return describe(args, composer)
    if command := next((name for name in _LIKE_A_SWEEP if name in arguments.operands[:1]), None):
        return _sweep(args, composer, command)
    if _asks_for_a_sweep(arguments):
        return _sweep(args, composer)
    named = [*arguments.operands[:1], *(text[4:] for text in arguments.overrides if text.startswith("app="))]
    command = named[-1] if named else "run"
    own = HydraComposer(composer.config_dirs, projects=command in _IN_A_PROJECT)
    config, layers = own.composed(args)
    if config.takes_project and command != "acp" and _offer_trust(config, command, arguments):
        config, layers = own.composed(args)
    settings = [*hydra_node.from_files(layers), *arguments.hydra]
    is_multirun = any(setting.replace("'", "") == _MULTIRUN for setting in settings)
    if not arguments.operands and (is_multirun or config["suite"] is not None or config["trials"] != 1):
        return _sweep(["-m"] * is_multirun + args, composer)
    unused.refuse(config.unused)
    if settings or _asks_for_the_config(arguments):
        from dshconf.compose import hydra_options

        if _asks_for_the_config(arguments):
            return hydra_options.print_config(config, settings, arguments)
        hydra_options.apply(config, settings, arguments)
    from dshconf.apps.base import Launch  # with asyncio, which help and the config do without

    app = composer.build(config, "app")
    _resume_collection()
    return int(app.run(Launch(config, own, arguments.operands[1:], opens_chat=bool(opening))))


def _offer_trust(config: "Config", command: str, arguments: "Arguments") -> bool:
    from dshconf.compose.project import Project

    if not (notice := (project := Project.around(config["workspace"])).notice()):
        return False
    from dshconf.apps.cli.trust_project import offer

    return offer(project, notice, may_ask=command == "run" and not _asks_for_the_config(arguments))


def _resume_collection() -> None:
    gc.freeze()
    gc.set_threshold(50_000)  # the rows are still to be imported, and a step makes almost no cycles
    gc.enable()


def _bare_task(arguments: "Arguments", composer: "HydraComposer") -> str | None:
    """The task of `dshconf "fix the tests"`. What could be a command, mistyped or not, is never one."""
    if len(arguments.operands) != 1 or ((text := arguments.operands[0]).isascii() and len(text.split()) < 2):
        return None
    if "task" in arguments.texts:
        raise ConfigError(f"there are two tasks: {text!r:.60} and task=")
    from dshconf.apps.cli.bare_task import refuse_command

    refuse_command(text, composer.options("app"))
    return text


def _asks_for_the_config(arguments: "Arguments") -> bool:
    if "--package" in arguments.options and "--cfg" not in arguments.options:
        raise ConfigError("--package goes with --cfg")
    return "dump" in arguments.switches or "--cfg" in arguments.options


def _asks_for_a_sweep(arguments: "Arguments") -> bool:
    if "multirun" in arguments.switches or arguments.operands[:1] == ["sweep"] or "app=sweep" in arguments.overrides:
        return True
    has_trials = any(override.startswith("trials=") and override != "trials=1" for override in arguments.overrides)
    return not arguments.operands and (has_trials or "suite" in arguments.texts or _MULTIRUN in arguments.hydra)


def _sweep(args: list[str], composer: "HydraComposer", command: str = "sweep") -> int:
    from dshconf.apps.cli import sweep
    from dshconf.compose import hydra_options
    from dshconf.compose.arguments import Arguments
    from dshconf.experiments.sweep.overrides import SweepOverrides

    arguments, settings = Arguments.parse(args), SweepOverrides.parse(args, command).hydra
    if arguments.options.get("--cfg", "job") != "job" or "--package" in arguments.options:
        return hydra_options.print_config(composer.compose(hydra_options.unswept(args)), settings, arguments)
    hydra_options.set_verbosity(settings)
    _resume_collection()
    return sweep.main(args, composer, dump=_asks_for_the_config(arguments), command=command)


def _help(groups: dict[str, list[str]]) -> str:
    """Where the options do not fit on one screen, the longest lists are cut short."""
    import textwrap

    def lines(group: str, most: int | None = None) -> list[str]:
        label = "COMMAND" if group == "app" else f"{group}="
        return textwrap.wrap(
            " ".join(groups[group]), _SCREEN[1], initial_indent=label.ljust(13), subsequent_indent=" " * 13,
            break_on_hyphens=False, max_lines=most, placeholder=" ...",
        )  # fmt: skip

    rows = {group: lines(group) for group in groups}
    while _USAGE.count("\n") + 1 + sum(map(len, rows.values())) > _SCREEN[0]:
        longest = max(rows, key=lambda group: len(rows[group]))
        rows[longest] = lines(longest, len(rows[longest]) - 1)
    return "\n".join([_USAGE, *(line for row in rows.values() for line in row)])
