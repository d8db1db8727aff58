"""`dshconf mine`: a repository's past commits become a suite."""

from __future__ import annotations

import collections
import shlex
import shutil
import sys

import attrs

from dshconf.apps.base import Launch, output_format, run_async
from dshconf.experiments.mining.events import Event, Outcome, Searched, Step
from dshconf.experiments.mining.miner import Mined, mine
from dshconf.experiments.mining.settings import MineSettings
from dshconf.util.errors import Failure
from dshconf.util.settings import typed
from dshconf.util.text import print_json, printable


@attrs.frozen(kw_only=True, field_transformer=typed)
class Mine(MineSettings):
    """The app that mines a suite, and prints how it goes."""

    def run(self, launch: Launch) -> int:
        launch.operands()
        output = output_format(launch.config, "events")
        emit = print_json if output == "events" else _Progress().show
        mined = run_async(mine(self, launch.config, launch.composer, emit))
        if output == "json":
            print_json({"out": str(mined.out), "tasks": mined.tasks, "commits": mined.outcomes})
        elif output == "text":
            print(printable(self._summary(mined)))
        errors = [outcome for outcome in mined.outcomes if outcome.status == "error"]
        if undescribed := [outcome for outcome in errors if outcome.task]:
            raise Failure(f"not every task has been described; run this again. {undescribed[0].detail}")
        if not mined.tasks:
            remedy = "commits=N searches further"
            if mined.top:
                remedy = f"only one folder was read, and workspace={shlex.quote(str(mined.top))} reads the repository"
            raise Failure(f"no commit makes a task; {errors[0].detail if errors else remedy}")
        return 0

    def _summary(self, mined: Mined) -> str:
        lines = [
            f"Kept {sum(bool(outcome.task) for outcome in mined.outcomes)} of {len(mined.outcomes)} commits and merges."
        ]
        for status, title in (("dropped", "Dropped:"), ("error", "Errors, which the same command tries again:")):
            reasons = collections.Counter(outcome.reason for outcome in mined.outcomes if outcome.status == status)
            lines += [title] * bool(reasons) + [f"{number:7}  {reason}" for reason, number in reasons.most_common()]
        if mined.described:
            cost = sum(outcome.cost for outcome in mined.outcomes)
            paid = f", for ${cost:.4f} in this run" if cost else ""
            lines.append(f"Model-written instructions: {mined.described} of {len(mined.tasks)}{paid}.")
        if mined.tasks:
            lines.append(
                f"Tasks in the suite: {len(mined.tasks)}. Run them: dshconf suite={shlex.quote(str(mined.out))}"
            )
        return "\n".join(lines)


@attrs.define
class _Progress:
    """A line on stderr for each commit that is tried, and on a terminal a live one below them."""

    total: int = 0
    done: int = 0

    def show(self, event: Event) -> None:
        if isinstance(event, Searched):
            self.total = event.candidates
            more = " The clone is shallow; git fetch --unshallow gets the rest." * event.shallow
            self._say(f"{event.candidates} of {event.commits} commits and merges change both code and tests.{more}")
        elif isinstance(event, Step) and sys.stderr.isatty():
            line = f"[{self.done}/{self.total}] {event.commit[:8]} {event.doing}"
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        elif isinstance(event, Outcome) and event.tried:
            self.done += 1
            why = event.reason and f"\n    {event.reason}{event.detail and ': '}{event.detail}"
            if not event.earlier or event.status == "error":
                self._say(f"[{self.done}/{self.total}] {event.status:<8}{event.commit[:8]} {event.subject}{why}")

    def _say(self, text: str) -> None:
        print("\r\x1b[K" * sys.stderr.isatty() + printable(text), file=sys.stderr, flush=True)
