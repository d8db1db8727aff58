import json

import pytest
from scripted import ModelServer, failure
from suites import add_task, messages, rows, write

from dshconf.util.errors import ConfigError, Failure

JUDGE_KEY = "made-up-judge-credential"
OWN = """
import dshconf.experiments.scoring.base as scoring

class Size(scoring.Scorer):
    async def score(self, submission):
        return {"lines": submission.diff.count("\\n+1"), "answer": len(submission.answer),
                "calls": submission.transcript.count("**Call**")}
"""


def grade(score):
    return f"```json\n{json.dumps({'solved': {'reason': 'It looks <b>so</b>.', 'score': score}})}\n```"


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setenv("JUDGE_AUTH", JUDGE_KEY)  # a name that no pattern for secrets matches
    with ModelServer() as judge:
        judge.fallback = grade(8)
        model = f"scorers.rubric.model={{base_url:'{judge.url}',key_env:JUDGE_AUTH}}"
        judge.words = ["+bundle=[judge]", model, "scorers.rubric.retry_wait=0"]
        yield judge


def test_a_scorer_of_the_users_gets_the_answer_the_diff_and_the_transcript(sweep, suite, tmp_path, capsys):
    add_task(suite, "a", "seq 12 > done")
    write(tmp_path / "conf", {"own_size.py": OWN})
    [row] = sweep(f"suite={suite}", "--config-dir", str(tmp_path / "conf"), "+scorers.size._target_=own_size.Size")
    assert (row["reward"], row["metrics"]) == (1, {"lines": 4, "answer": 4, "calls": 1})
    assert "lines" in (text := capsys.readouterr().out) and "model-labelled" not in text


def test_the_judge_has_its_own_model_and_key(sweep, server, judge, suite, out, capsys):
    add_task(suite, "a", "env; echo made > done")
    judge.script("Nice work!", grade(11))
    [row] = sweep(f"suite={suite}", *judge.words)
    assert (row["reward"], row["metrics"]) == (1, {"rubric": 0.8})
    assert "rubric (model-labelled)" in capsys.readouterr().out
    assert {request.headers["authorization"] for request in judge.requests} == {f"Bearer {JUDGE_KEY}"}
    assert "+made" in messages(judge.requests[0], "user")[0] and "PATH=" in server.results[0]
    assert "JUDGE_AUTH" not in server.results[0] and JUDGE_KEY not in str(server.requests)
    assert len((out / "spent.txt").read_text().split()) == 5
    assert "It looks" in (out / f"notes/{row['session']}.txt").read_text()
    with pytest.raises(ConfigError, match="would show the agent JUDGE_AUTH"):
        sweep(f"suite={suite}", *judge.words, "permissions.allow_env=[JUDGE_*]", f"out={out}2")


def test_a_failed_judge_is_asked_again_and_the_agent_is_not(sweep, server, judge, suite, out, capsys):
    words = "task=touch done", "reward=rubric", *judge.words
    judge.script(failure(401))
    with pytest.raises(Failure, match="1 trial"):
        sweep(*words)
    assert rows(out)[0]["reward"] is None and "Still to be scored: 1 trial" in capsys.readouterr().out
    assert sweep(*words)[0]["reward"] == 0.8 and len(server.requests) == 2
    assert "Mean reward (model-labelled)" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="scorers have changed"):
        sweep(*words, "scorers.rubric.scale=5")


def test_a_judge_with_no_key_is_refused_before_any_request(sweep, server, judge, monkeypatch):
    monkeypatch.delenv("JUDGE_AUTH")
    with pytest.raises(ConfigError, match="JUDGE_AUTH"):
        sweep("task=x", *judge.words)
    assert not server.requests


def test_labels_and_the_default_as_a_value(sweep, server, suite, out, capsys):
    add_task(suite, "a")
    words = f"suite={suite}", "concurrency=1", f"tools.bash.description=_default_,'{'Run it. ' * 70}'"
    with pytest.raises(ConfigError, match="labels needs 2"):
        sweep(*words, "labels=[one]")
    sweep(*words, "labels=[stock,wordy]")
    sent = [request.json["tools"][0]["function"]["description"] for request in server.requests[::2]]
    assert "_default_" not in sent[0] and "Run it" not in sent[0] and sent[1].startswith("Run it. ")
    capsys.readouterr()
    sweep(*words, "output=json")
    verdicts = json.loads(capsys.readouterr().out)["verdicts"]
    assert [each["label"] for each in verdicts if each["measure"] == "reward"] == ["stock", "wordy"]


def test_a_pass_is_the_top_of_the_tasks_range(sweep, suite, capsys):
    add_task(suite, "a", test="(test -e done && echo 50 || echo 0) > $REWARD_FILE")
    assert sweep(f"suite={suite}", "reward_range=[0,100]")[0]["reward"] == 50
    assert "1/1 done, 0 passed" in capsys.readouterr().err


def test_without_the_verifiers_row_no_test_runs(sweep, judge, suite, out):
    add_task(suite, "a", test="a-program-that-is-missing")
    [row] = sweep(f"suite={suite}", *judge.words, "~scorers.verifier", "reward=rubric")
    assert (row["reward"], row["metrics"], row["verified"]) == (0.8, {}, {})
    assert not (out / "verifier").exists()
