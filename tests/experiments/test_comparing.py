import json
import re

import pytest
from stored_sweeps import store, tasks

from dshconf.apps.base import Launch
from dshconf.compose.composer import HydraComposer
from dshconf.util.errors import ConfigError, Failure


@pytest.fixture
def report(capsys):
    def report(*words):
        composer = HydraComposer()
        config = composer.compose(["report", *map(str, words)])
        operands = [str(word) for word in words if "=" not in str(word)]
        assert composer.build(config, "app").run(Launch(config, composer, operands)) == 0
        return re.sub(" +", " ", capsys.readouterr().out)

    return report


def test_two_sweeps_are_compared_on_the_tasks_that_they_share(report, tmp_path):
    old = store(tmp_path / "main/out", {"default": tasks(0, 0, count=10)}, {"model.name": "a", "same": 1})
    new = {"default": tasks(1, 1, count=9) | {"extra": [0, 0]}}
    new = store(tmp_path / "branch/out", new, {"model.name": "b", "same": 1}, {"task-0": "edited"})
    text = report(old, new, "gate=true")
    assert "1 variant is better" in text and "8 tasks" in text and "branch/out 100%" in text
    assert "model.name: a → b" in text and "same" not in text
    assert "content differs: task-0." in text and "main/out has them: task-9." in text and "has them: extra." in text
    assert "What differs" in (new / "against-out/report.html").read_text() and not (new / "report.html").exists()
    with pytest.raises(Failure, match="worse than the baseline: main/out") as raised:
        report(new, old, "gate=true")
    assert raised.value.status == 1
    with pytest.raises(ConfigError, match="would replace"):
        report(old, new, f"out={old}")
    with pytest.raises(ConfigError, match="no task in common"):
        report(old, store(tmp_path / "other", {"default": {"unlike": [1]}}))


def test_namesakes_are_paired_and_json_has_the_verdicts(report, tmp_path):
    old = store(tmp_path / "old", {"a=0": tasks(0, 0), "a=1": tasks(1, 1)})
    new = store(tmp_path / "new", {"a=1": tasks(0, 0), "a=0": tasks(0, 0), "a=2": tasks(1, 1)})
    verdicts = json.loads(report(old, new, "output=json"))["verdicts"]
    assert [(v["variant"], v["baseline"], v["verdict"]) for v in verdicts if v["measure"] == "reward"] == [
        ("old: a=0", None, None),
        ("old: a=1", None, None),
        ("new: a=1", "old: a=1", "worse"),
        ("new: a=0", "old: a=0", "not distinguishable"),
        ("new: a=2", "old: a=0", "better"),
    ]


def test_a_gate_that_passes_says_what_it_could_miss(cli, tmp_path):
    done = cli("report", store(tmp_path / "a", {"a=0": tasks(1, count=2), "a=1": tasks(0, count=2)}), "gate=true")
    assert done.returncode == 0 and "a loss of up to 100 pts cannot be ruled out" in done.stderr


def test_a_finding_on_a_few_tasks_is_claimed_for_them_alone(report, tmp_path):
    few, many = ({"a=0": tasks(0, 0, 0, count=count), "a=1": tasks(1, 1, 1, count=count)} for count in (4, 6))
    assert "by 100 pts on these 4 tasks" in report(store(tmp_path / "few", few))
    assert re.search("by 100 pts(?! on)", report(store(tmp_path / "many", many)))


def test_the_gate_never_passes_for_want_of_scores(report, tmp_path):
    with pytest.raises(Failure, match="no score on 7 tasks"):
        report(store(tmp_path / "a", {"a=0": tasks(1), "a=1": tasks(None) | tasks(1, count=1)}), "gate=true")
    with pytest.raises(ConfigError, match="something to compare"):
        report(store(tmp_path / "b", {"default": tasks(1)}), "gate=true")
    report(store(tmp_path / "c", {"a=0": tasks(1, 1), "a=1": tasks(1, None)}), "gate=true")


def test_metrics_flags_and_long_values(report, tmp_path):
    long = "a=" + "word_" * 100
    text = report(
        store(
            tmp_path, {f"{long}1": tasks(1, 1), f"{long}2": tasks(1, 0)},
            metrics=lambda name, *_: {"lines": 10.0 * int(name[-1])},
            flagged=lambda name, task, number: ["conftest.py"] * (task == "task-1"),
            passes_untouched=lambda name, task, number: task == "task-2",
        )
    )  # fmt: skip
    assert max(map(len, text.split("\n"))) < 160 and len(set(re.findall(r"…\w+", text))) == 2
    assert re.search(r"lines 2 20 .* \+10 higher", text)
    assert "4 trials changed test or runner files, and 3 of them passed" in text and "passes 1 task: task-2" in text
    page = (tmp_path / "report.html").read_text()
    assert page.count('title="Changed test') == 2 and page.count("passes untouched") == 1
