"""The `dshconf` command."""

import gc
import io
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from dshconf import __version__
from dshconf.util.errors import Failure
from dshconf.util.text import printable

if TYPE_CHECKING:
    from dshconf.compose.arguments import Arguments

_USAGE = """\
usage: dshconf [COMMAND] [KEY=VALUE ...] [OPTION ...]
  task=TEXT, task_file=PATH or stdin   run one turn; with none, chat
  workspace=DIR, output=json|events    resume=ID|last, fork=ID@STEP
  tools=[bash,editor]                  limits.steps=, .cost=, .seconds=
  model.name=, model.base_url=         prompt.sections.NAME=true|false
  -m KEY=A,B suite=DIR                 trials=N, concurrency=N, budget=, out=DIR
  --patch FILE, --config-dir DIR       --dump-config, --like ID, --version
"""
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

    from dshconf.apps.base import Launch
    from dshconf.compose.arguments import Arguments
    from dshconf.compose.composer import HydraComposer
    from dshconf.compose.yaml_text import as_yaml

    arguments = Arguments.parse(args)
    composer = HydraComposer(tuple(arguments.config_dirs))
    if "help" in arguments.switches or arguments.words[:1] == ["help"]:
        print(_help({group: composer.options(group) for group in _GROUPS}))
        return 0
    config = None if _asks_for_a_sweep(arguments) else composer.compose(args)
    if config is None or (not arguments.words and (config["suite"] is not None or config["trials"] != 1)):
        from dshconf.apps.cli.sweep import main as sweep

        gc.freeze()
        gc.enable()
        return sweep(args, composer, dump="dump" in arguments.switches)
    composer.refuse_unused(config)
    if "dump" in arguments.switches:
        print(as_yaml(config.saved()), end="")
        return 0
    app = composer.build(config, "app")
    gc.freeze()
    gc.enable()
    return int(app.run(Launch(config, composer, arguments.words[1:])))


def _asks_for_a_sweep(arguments: "Arguments") -> bool:
    if "multirun" in arguments.switches or arguments.words[:1] == ["sweep"] or "app=sweep" in arguments.overrides:
        return True
    has_trials = any(word.startswith("trials=") and word != "trials=1" for word in arguments.overrides)
    return not arguments.words and (has_trials or "suite" in arguments.texts)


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
