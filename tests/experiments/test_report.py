import base64
import csv
import gzip
import html
import json
import re
import shutil
from pathlib import Path

import pytest

from dshconf.experiments import results
from dshconf.experiments.report import finish
from dshconf.experiments.results import Manifest, Trial, Variant


@pytest.fixture
def stored(tmp_path):
    """A sweep as the first release stored it, with two of its logs. Never regenerate it."""
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


@pytest.fixture
def report(tmp_path, capsys):
    """Report on rewards by variant and task, where "error" is an infrastructure error. Returns the terminal's text."""

    def report(rewards, trials=1):
        variants = [Variant(name=name, values=dict(re.findall(r"(\S+?)=(\S+)", name))) for name in rewards]
        rows = [
            Trial(variant=name, task=task, trial=number, status="error", error=task)
            if reward == "error"
            else Trial(variant=name, task=task, trial=number, status="completed", reward=reward)
            for name, cells in rewards.items()
            for task, cell in cells.items()
            for number, reward in enumerate(cell, 1)
        ]
        results.write_manifest(tmp_path, Manifest(command=list(rewards), variants=variants, trials=trials))
        results.write_trials(tmp_path, rows)
        finish(tmp_path)
        assert not re.search(r"\b(nan|inf)\b", page(tmp_path))
        return re.sub(" +", " ", capsys.readouterr().out)

    return report


def page(out):
    return (out / "report.html").read_text(encoding="utf-8")


def transcripts(out):
    data = json.loads(re.search('id="data">(.*?)</script>', page(out))[1])
    return {name: gzip.decompress(base64.b64decode(text)).decode() for name, text in data["transcripts"].items()}


def sheet(out):
    with (out / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def suite(*cell, tasks=8):
    return {f"task-{number}": cell for number in range(tasks)}


def test_the_command_opens_format_1(cli, stored):
    done = cli("report", stored)
    assert (done.returncode, done.stderr) == (0, "")
    assert "2 variants × 2 tasks × 2 trials" in done.stdout and "1 trial ended in an infrastructure" in done.stdout
    assert len(re.findall(r"=(false|true) +50% \(9% to 91%\)", done.stdout)) == 2
    rows = [json.loads(line) for line in (stored / "results.jsonl").read_text().splitlines()]
    assert [(row["session"], row["input_tokens"]) for row in sheet(stored)] == [
        (row["session"], str(row["usage"]["input"])) for row in rows
    ]
    assert ["Customers say" in text and "Verifier" in text for text in transcripts(stored).values()] == [True, True]
    assert re.search(r't-add">\+ +The workspace is', page(stored)) and "HTTP 503: overloaded" in page(stored)
    assert not re.search(r'(src|href)="(?!#)|url\(|@import', page(stored))


def test_a_folder_that_is_no_sweep(cli, workspace):
    done = cli("report", workspace)
    assert (done.returncode, list(workspace.iterdir())) == (2, []) and "has no sweep.json" in done.stderr


def test_a_finding_and_its_absence(report):
    weak, strong = suite(1, 0, 0, 0), suite(1, 1, 1, 1)
    text = report({"a=0 b=0": weak, "a=0 b=1": weak, "a=1 b=0": strong, "a=1 b=1": strong}, 4)
    assert "a=1 raises the pass rate by 75 pts\n" in text and "corrected for 5 comparisons" in text
    assert re.search(r"a=1 b=0 100% \(68% to 100%\) \+75 pts .* better", text)
    assert re.search(r"b 0 → 1 0 pts .* not distinguishable", text)
    assert "a=1 lowers the pass rate by 75 pts" in report({"a=0": strong, "a=1": weak}, 4)
    assert "The variants are not distinguishable" in report({"a=0": strong, "a=1": strong}, 4)


def test_variants_that_differ_in_several_keys_at_once(report, tmp_path):
    text = report({"a=0 b=0": suite(0, 0), "a=1 b=1": suite(1, 1)}, 2)
    assert "1 variant is better than the baseline" in text and "No such pair" in page(tmp_path)


def test_errors_are_never_zeros(report, tmp_path):
    text = report({"a=0": suite(1, 1), "a=1": suite(1, "error"), "a=2": suite("error", "error")}, 2)
    assert "a=1 100% " in text and "a=2 – no shared task" in text and "24 trials ended in an infra" in text
    assert {row["reward"] for row in sheet(tmp_path) if row["status"] == "error"} == {""}


@pytest.mark.parametrize(
    ("rewards", "said"),
    [
        ({}, "No trial has a score"),
        ({"a=0": {"t": [None]}, "a=1": {"t": [None]}}, "2 trials had no verifier's reward"),
        ({"a=0": {}, "a=1": suite(1)}, "No variant shares a scored task"),
        ({"a=0": suite(1), "a=1": suite(1, tasks=2)}, "Not run: 6 of 16 trials.\nThe scores cover different tasks"),
        ({"a=0": {"t": [0]}, "a=1": {"t": [1]}}, "+100 pts (-100 to +100) not distinguishable"),
        ({"default": {"a": [0.25], "b": [0.5]}}, "Mean reward 0.375"),
        ({"a=0": {"t": [-40]}, "a=1": {"t": [900]}}, "+940 (no interval) not distinguishable"),
        ({"default": {"t": [1] * 299 + [0]}}, "Pass rate >99%"),
    ],
)
def test_thin_and_odd_sweeps(report, rewards, said):
    assert said in report(rewards)


def test_names_stay_text(report, tmp_path):
    odd = "=1+1</script><img/src=x>[bold]:smile:{{7*7}}\x1b]0;title\x07修复"
    text = report({f"+key={odd}": {odd: [1, "error"]}, "+key=-2": {odd: [0]}})
    assert "<img/src=x>[bold]:smile:{{7*7}}修复" in text and "\x1b" not in text
    assert "<img" not in page(tmp_path) and page(tmp_path).count("</script>") == 2
    assert "<img/src=x>[bold]:smile:{{7*7}}修复" in html.unescape(page(tmp_path))
    assert not [cell for row in sheet(tmp_path) for cell in (*row, *row.values()) if cell.startswith(tuple("=+-@"))]


def test_the_limits_on_transcripts_and_a_damaged_log(stored):
    for limits, kept in ({"transcripts": 1}, 1), ({"megabytes": 0.001}, 0):
        finish(stored, **limits)
        assert len(transcripts(stored)) == kept and f"leaves out {2 - kept} transcript" in page(stored)
    log = next((stored / "sessions").iterdir())
    log.write_text("?\n")
    finish(stored)
    assert "damaged at line 1" in transcripts(stored)[log.stem]
