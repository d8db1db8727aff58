"""The proof that a commit's tests fail before its change and pass after it, twice over."""

from __future__ import annotations

import re
from collections.abc import Callable

import attrs
import msgspec

from dshconf.experiments.mining.events import Dropped
from dshconf.experiments.sweep.runner import TaskRunner
from dshconf.experiments.sweep.shortcuts import Shortcut, falls_for
from dshconf.experiments.tasks.faults import find_sign
from dshconf.experiments.tasks.task import Evidence, NamedTests, Task
from dshconf.experiments.tasks.verifier import BrokenVerifier, Verdict
from dshconf.util.text import last_line, render

FAILS_AFTER = "its tests fail after the change"
PASSES_BEFORE = "no test fails before the change and passes after it"
FLAKY = "its tests do not give the same result twice"

_MISSING = re.compile(r"^.*(?:No module named|Cannot find (?:module|package)|command not found).*", re.MULTILINE)
_BY_LINE = re.compile(r"\(line \d+\)")  # the name of a doctest in Rust, which any edit changes


@attrs.frozen(kw_only=True)
class Runner:
    """A kind of test command, and how to get a report of each test from it."""

    when: str  # a regular expression for the command
    command: str = "{{ verify }}"
    evidence: Evidence = "junit"
    try_shortcuts: bool = True


@attrs.frozen
class Proof:
    """Runs one draft task, and finds the `[tests]` table that tells its solution from no change."""

    runner: TaskRunner
    task: Task
    say: Callable[[str], None]

    async def by_name(self, tests: NamedTests, own: str) -> NamedTests | None:
        """None if the command reports no test. `own` matches those that the solution may bring with it."""
        if not (after := await self._run(tests, solved=True)).tests:
            return None
        if not (passing := _with(after, "passed")):
            raise _failure(after)
        before = await self._run(tests, solved=False)
        # A test that the solution itself brings, such as a doctest, is nothing that an agent could know of.
        passing = {name for name in passing if name in before.tests or not re.search(own, name)}
        passing = {name for name in passing if not _BY_LINE.search(name)}
        if not (fixed := passing & _failing(before, passing)):
            broken = _with(after, "failed") - _with(before, "failed")
            raise _failure(after) if broken else Dropped(PASSES_BEFORE, after.reason and f"after it, {after.reason}")
        passing &= _with(await self._run(tests, solved=True, again=True), "passed")
        second = await self._run(tests, solved=False, again=True)
        if not (fixed := fixed & _failing(second, passing)):
            raise Dropped(FLAKY)
        kept = passing & _with(before, "passed") & _with(second, "passed")
        return msgspec.structs.replace(tests, must_pass=tuple(sorted(fixed)), must_not_fail=tuple(sorted(kept)))

    async def by_status(self, tests: NamedTests, summary: str, ending: str) -> NamedTests:
        """For any other command. It must also print what it printed at its end, since an early exit gives 0 too.

        `ending` is a command that makes silent tests print something.
        """
        if (after := await self._run(tests, solved=True)).reason:
            raise _failure(after)
        if not (await self._run(tests, solved=False)).reason:
            raise Dropped(PASSES_BEFORE)
        if ending and not re.search(summary, after.output, re.MULTILINE):
            tests = msgspec.structs.replace(tests, command=f"{ending}\n{tests.command}")
        second = await self._run(tests, solved=True, again=True)
        if second.reason or second.note or not (await self._run(tests, solved=False, again=True)).reason:
            raise Dropped(FLAKY)
        counts = [re.escape(found[0]) for found in re.finditer(summary, second.output, re.MULTILINE)]
        if steady := [count for count in counts if re.search(count, after.output)]:
            return msgspec.structs.replace(tests, output=rf"(?<!\d){steady[-1]}(?!\d)")
        last = re.split(r"\S*[\d/]\S*", last_line(second.output)[:200])  # times and paths vary
        return msgspec.structs.replace(tests, output=r"\S+".join(map(re.escape, last)) or None)

    async def rule_out(self, tests: NamedTests, shortcuts: dict[str, Shortcut] | None) -> None:
        self.say("trying shortcuts")
        if problem := await falls_for(self.runner, attrs.evolve(self.task, tests=tests), shortcuts):
            raise Dropped("its tests can be passed without solving it", problem)

    async def _run(self, tests: NamedTests, solved: bool, again: bool = False) -> Verdict:
        self.say(f"testing {'after' if solved else 'before'} the change{', again' * again}")
        verdict = await self.runner.run(attrs.evolve(self.task, tests=tests), solved=solved)
        if solved and verdict.note:
            raise Dropped("its tests run out of time", verdict.note)
        if (
            solved
            and verdict.reason
            and not _with(verdict, "passed")
            and (sign := find_sign(self.task, verdict.output))
        ):
            raise BrokenVerifier(str(sign))
        return attrs.evolve(verdict, reason=verdict.reason or verdict.note)


def runner_for(verify: str, runners: dict[str, Runner]) -> tuple[Runner, str]:
    """The first row that fits the command, and the command as that row runs it."""
    row = next((row for row in runners.values() if re.search(row.when, verify)), Runner(when=""))
    return row, render(row.command, verify=verify)


def _with(verdict: Verdict, outcome: str) -> set[str]:
    return {name for name, found in verdict.tests.items() if found == outcome}


def _failing(verdict: Verdict, names: set[str]) -> set[str]:
    """In a run that fails, a test that was never reached counts too."""
    return {name for name in names if verdict.reason and verdict.tests.get(name, "failed") == "failed"}


def _failure(after: Verdict) -> Exception:
    """What is not installed may be so by the next run."""
    if missing := _MISSING.search(after.output):
        return BrokenVerifier(f"the tests need something that is not installed: {missing[0].strip()[:200]}")
    lines = after.output.strip().splitlines()[-1 if after.tests else -4 :]
    return Dropped(FAILS_AFTER, " ".join(" ".join(lines).split())[-300:])
