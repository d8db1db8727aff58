import pytest

from dshconf.apps.web.experiments.board import SweepState
from dshconf.experiments import results
from dshconf.util.errors import Failure


def row(number, reward=1.0):
    return results.Trial(variant="v", task="t", trial=number, status="completed", reward=reward)


def test_a_board_parses_new_rows_only_and_notices_a_rewrite(tmp_path, monkeypatch):
    def rewards():
        return [each.reward for each in SweepState.read(tmp_path).rows.values()]

    results.write_manifest(tmp_path, results.Manifest(tasks={"t": ""}, trials=3, variants=[results.Variant(name="v")]))
    results.write_trials(tmp_path, [row(1), row(2)])
    with (path := tmp_path / results.RESULTS).open("ab") as file:
        file.write(b'{"variant": "v", "ta')
    assert rewards() == [1, 1]

    results.append_trial(tmp_path, row(2, 0.0))
    parsed, parse = [], results._parse
    monkeypatch.setattr(results, "_parse", lambda line: parsed.append(line) or parse(line))
    assert rewards() == [1, 0] and len([*filter(None, parsed)]) == 1

    results.write_trials(tmp_path, [row(number, 0.5) for number in (1, 2, 3, 4)])
    assert rewards() == [0.5] * 4 and SweepState.read(tmp_path).rows_by_task["t"] == 3
    with path.open("ab") as file:
        file.write(b"damaged\n")
    with pytest.raises(Failure, match="damaged at line 5"):
        rewards()
