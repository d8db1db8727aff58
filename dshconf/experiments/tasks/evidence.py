"""Which tests ran and how they ended, read from a test runner's report or output."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal
from xml.etree import ElementTree

from dshconf.experiments.tasks.task import Evidence, NamedTests
from dshconf.util.errors import MALFORMED

Outcome = Literal["passed", "skipped", "failed"]
_Found = Iterator[tuple[str, Outcome]]

NO_TEST = "no test ran"

_WORST_LAST: tuple[Outcome, ...] = ("passed", "skipped", "failed")
_WORDS: dict[str, Outcome] = dict.fromkeys(["passed", "PASS", "ok"], "passed")
_WORDS |= dict.fromkeys(["skipped", "pending", "todo", "SKIP", "ignored", "expected failure"], "skipped")
_WORDS |= dict.fromkeys(["s", "f", "w"], "skipped")  # SymPy's
_TEST_CASE = r"(\w+) \(([\w.]+?)(?:\.\1)?\)"
# Before Python 3.11, a test with a failed subtest gets no result, and the next one begins on its line.
_BEGUN = re.compile(rf"(?:^|(?<= \.\.\. )){_TEST_CASE}(?:\n(?!\w+ \([\w.]+\))(.+?))? \.\.\. ", re.MULTILINE)
_RESULT = re.compile(r"\b(ok|FAIL|ERROR|skipped|expected failure|unexpected success)(?: ['\"].*)?$", re.MULTILINE)
_FAILED = re.compile(rf"^(?:FAIL|ERROR): {_TEST_CASE}.*(?:\n(?!-{{70}})(.+))?", re.MULTILINE)


def outcomes(evidence: Evidence, output: str, reports: Mapping[str, bytes]) -> dict[str, Outcome]:
    """By test. One that is reported twice gets the worse outcome, and a damaged report shows nothing."""
    found: dict[str, Outcome] = {}
    try:
        for name, outcome in _READERS[evidence](output, reports):
            found[name] = max(found.get(name, outcome), outcome, key=_WORST_LAST.index)
    except (ElementTree.ParseError, *MALFORMED, LookupError, TypeError):
        return {}
    return found


def shortfall(tests: NamedTests, found: Mapping[str, Outcome], status: int, output: str) -> str:
    """Why the run does not pass, or nothing if it does."""
    if tests.output and not re.search(tests.output, output, re.MULTILINE):
        return f"the output does not hold {tests.output}"
    if not found and tests.evidence != "exit":
        return NO_TEST
    if tests.must_pass or tests.must_not_fail:
        of = _lookup(found, [*tests.must_pass, *tests.must_not_fail])
        bad = [(name, of(name)) for name in tests.must_pass if of(name) != "passed"]
        return _listed(bad + [(name, of(name)) for name in tests.must_not_fail if of(name) in (None, "failed")])
    allowed = ("passed", "skipped") if tests.allow_skipped and "passed" in found.values() else ("passed",)
    listed = _listed([(name, outcome) for name, outcome in found.items() if outcome not in allowed])
    return listed or (f"the test command exited with status {status}" if status else "")


def _listed(bad: Sequence[tuple[str, Outcome | None]]) -> str:
    words = {None: "did not run", "skipped": "was skipped", "failed": "failed"}
    named = ", ".join(f"{name} {words[outcome]}" for name, outcome in bad[:3])
    return named + (f", and {len(bad) - 3} more did not pass" if bad[3:] else "")


def _lookup(found: Mapping[str, Outcome], names: Sequence[str]) -> Callable[[str], Outcome | None]:
    """Finds a test by its reported name, by its pytest node id, or by the end of either."""
    index: dict[str, list[Outcome]] = {_dotted(name): [] for name in names}
    lengths = set(map(len, index))
    for name, outcome in found.items():
        head, bracket, parameters = name.partition("[")
        # SWE-bench cuts a name off at the first space in its parameters.
        for rest in {bracket + parameters, bracket + parameters.partition(" ")[0]}:
            for start in re.finditer(r"^|\.|::", head):
                if len(head) - start.end() + len(rest) in lengths:
                    index.get(head[start.end() :] + rest, []).append(outcome)

    def outcome_of(name: str) -> Outcome | None:
        name = _dotted(name)
        return found.get(name) or max(index.get(name, ()), key=_WORST_LAST.index, default=None)

    return outcome_of


def _dotted(name: str) -> str:
    head, bracket, parameters = name.partition("[")
    if ".py::" in head:
        head = re.sub(r"(\.py)?::(\(\)::)?|/", ".", head)
    return head + bracket + parameters


def _junit(output: str, reports: Mapping[str, bytes]) -> _Found:
    for data in (data for name, data in reports.items() if name.endswith(".xml")):
        for case in ElementTree.fromstring(data).iter("testcase"):
            tags = {child.tag for child in case}
            name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            yield name, "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def _jest(output: str, reports: Mapping[str, bytes]) -> _Found:
    for data in (data for name, data in reports.items() if name.endswith(".json")):
        for file in json.loads(data)["testResults"]:
            for test in file["assertionResults"]:
                yield str(test["fullName"]), _WORDS.get(test["status"], "failed")


def _go(output: str, reports: Mapping[str, bytes]) -> _Found:
    ended = re.findall(r"--- (PASS|FAIL|SKIP): (\S+) \(", output)
    yield from ((name, _WORDS.get(word, "failed")) for word, name in ended)
    begun = set(re.findall(r"^=== RUN +(\S+)", output, re.MULTILINE))
    yield from ((name, "failed") for name in sorted(begun - {name for _, name in ended}))


def _cargo(output: str, reports: Mapping[str, bytes]) -> _Found:
    ended = re.findall(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)", output, re.MULTILINE)
    yield from ((name, _WORDS.get(word, "failed")) for name, word in ended)
    if len(ended) < sum(map(int, re.findall(r"^running (\d+) tests?$", output, re.MULTILINE))):
        yield "a test that never ended", "failed"


def _unittest(output: str, reports: Mapping[str, bytes]) -> _Found:
    parts = _BEGUN.split(output)
    ended = [(parts[at : at + 3], _RESULT.search(parts[at + 3])) for at in range(1, len(parts), 4)]
    for (method, case, summary), result in [*ended, *((test, None) for test in _FAILED.findall(output))]:
        outcome = _WORDS.get(result[1] if result else "", "failed")
        yield from ((name, outcome) for name in (f"{method} ({case})", summary) if name)


def _sympy(output: str, reports: Mapping[str, bytes]) -> _Found:
    for name, word in re.findall(r"^(test_\w+) (?:.* )??(ok|[A-Za-z]) *(?:\[(?:OK|FAIL)\])?$", output, re.MULTILINE):
        yield name, _WORDS.get(word, "failed")


_READERS: dict[Evidence, Callable[[str, Mapping[str, bytes]], _Found]] = {
    "junit": _junit, "jest": _jest, "go": _go, "cargo": _cargo, "unittest": _unittest, "sympy": _sympy,
    "exit": lambda *_: iter(()),
}  # fmt: skip
