import codecs
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dshconf.experiments import results
from dshconf.experiments.results import Trial, append_trial, read_trials
from dshconf.util.errors import ConfigError, Failure


def row(number, reward=1.0):
    return Trial(variant="变体", task="t", trial=number, status="completed", reward=reward)


def test_a_crash_at_any_byte_loses_only_the_row_being_written(tmp_path):
    results.write_trials(tmp_path, [row(1), row(2)])
    whole = (path := tmp_path / "results.jsonl").read_bytes()
    for size in [*range(whole.index(b"\n") + 1, len(whole), 7), len(whole) - 1]:
        path.write_bytes(whole[:size])
        kept = [row(1), row(2)] if size == len(whole) - 1 else [row(1)]
        assert read_trials(tmp_path) == kept
        append_trial(tmp_path, row(3))
        assert read_trials(tmp_path) == [*kept, row(3)]


def test_a_later_row_replaces_an_earlier_one(tmp_path):
    for trial in row(1, None), row(2), row(1, 0.5):
        append_trial(tmp_path, trial)
    assert read_trials(tmp_path) == [row(1, 0.5), row(2)]


def test_writers_do_not_tear_each_others_rows(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: append_trial(tmp_path, row(number)), range(40)))
    assert sorted(trial.trial for trial in read_trials(tmp_path)) == list(range(40))


def test_rows_as_an_editor_saves_them(tmp_path):
    results.write_trials(tmp_path, [row(1), row(2)])
    path = tmp_path / "results.jsonl"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_trials(tmp_path) == [row(1), row(2)]
    path.write_bytes(b"{}\n" + path.read_bytes())
    with pytest.raises(Failure, match=r"damaged at line 1: .*variant"):
        read_trials(tmp_path)


def test_a_manifest_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(ConfigError, match=r"has no sweep\.json"):
        results.read_manifest(tmp_path)
    for text, cause in ('{"version": 2, "tasks": 1}', "upgrade dshconf"), ("[", "damaged"):
        (tmp_path / "sweep.json").write_text(text)
        with pytest.raises(Failure, match=cause):
            results.read_manifest(tmp_path)


def test_a_prompt_keeps_its_lines():
    body = json.dumps({"model": "m", "messages": [{"content": "one \n\ttwo"}], "tools": []}).encode()
    expected = 'model: "m"\nmessages:\n  -\n    content: |\n      one \n      \ttwo\ntools: []'
    assert results.request_text(body) == expected
