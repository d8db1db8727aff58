"""Where a sweep may put its results, and what is refused before any is paid for."""

import pytest
from suites import add_task, rows, write

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.util.errors import ConfigError


def test_a_sweep_inside_its_workspace_goes_on(words, server, workspace):
    out = workspace / "runs" / "a"
    for trials in (1, 2):
        dshconf.sweep(*words, "task=touch done", "verify=test -e done", out=out, trials=trials)
    assert [row["reward"] for row in rows(out)] == [1, 1] and len(server.requests) == 4


def test_the_report_of_a_tune_is_not_replaced(sweep, suite, out, tmp_path):
    add_task(suite, "a")
    tuned = write(tmp_path / "tuned", {"tune.json": "{}", "report.html": "the verdict"})
    with pytest.raises(ConfigError, match="holds a tune"):
        sweep(f"suite={suite}", f"out={tuned}")
    sweep(f"suite={suite}")
    with pytest.raises(ConfigError, match="is a tune"):
        dispatch(["report", str(out), f"out={tuned}"])
    assert (tuned / "report.html").read_text() == "the verdict"


def test_a_gate_with_nothing_to_compare_costs_nothing(sweep, server, suite, out):
    add_task(suite, "a")
    with pytest.raises(ConfigError, match="two variants"):
        sweep(f"suite={suite}", "gate=true")
    assert not server.requests and not out.parent.exists()


@pytest.mark.parametrize("below", ["", "a", "a/b"])
def test_a_file_in_the_way_is_named(sweep, suite, tmp_path, below):
    add_task(suite, "a")
    write(tmp_path, {"notes": "mine"})
    with pytest.raises(ConfigError, match="notes is not a folder"):
        sweep(f"suite={suite}", f"out={tmp_path / 'notes' / below}")


def test_other_json_lines_are_named_as_such(sweep, tmp_path):
    write(tmp_path, {"train.jsonl": '{"messages": []}\n' * 2})
    with pytest.raises(ConfigError, match=r"record 1 of .* is no SWE-bench instance"):
        sweep(f"suite={tmp_path}/train.jsonl")
