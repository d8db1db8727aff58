import base64
import gzip
import json
import re
import shutil

import pytest
from scripted import ModelServer
from suites import add_task, rewards, rows, write

import dshconf
from dshconf.util.errors import ConfigError, Failure


def test_todays_tests_score_the_stored_diffs_and_the_sweep_goes_on(cli, sweep, server, suite, out, monkeypatch):
    add_task(suite, "lax", "echo wrong > done")
    add_task(suite, "strict", "echo right > done", test="grep Right done")
    add_task(suite, "broken", test="test ! -e done && exit 1; echo oops > $REWARD_FILE")
    with monkeypatch.context() as patched, pytest.raises(Failure, match="1 trial"):
        patched.chdir(suite.parent)
        sweep("suite=suite")
    assert rewards(out) == {"lax": 1, "strict": 0, "broken": None}
    for name, test in ("lax", "grep right done"), ("strict", "grep right done"), ("broken", "test -e done"):
        write(suite / name, {"tests/test.sh": test})
    with pytest.raises(ConfigError, match="dshconf rescore"):
        sweep(f"suite={suite}")

    done = cli("rescore", out)
    assert (done.returncode, rewards(out)) == (0, {"lax": 0, "strict": 1, "broken": 1}), done.stderr
    assert "3 reward(s) changed" in done.stderr and {row["status"] for row in rows(out)} == {"completed"}
    assert "null" in (out / "results.before-rescore-1.jsonl").read_text()
    assert len(sweep(f"suite={suite}")) == 3 and len(server.requests) == 6


def test_a_trial_that_its_diff_cannot_show_keeps_its_score(sweep, suite, out):
    add_task(suite, "temp", "touch $TMPDIR/done", test="test -e $TMPDIR/done")
    add_task(suite, "ignored", **{"workspace/.gitignore": "done"})
    add_task(suite, "solvable", (temp := "touch $TMPDIR/a"), "test -e $TMPDIR/a", **{"solution/solve.sh": temp})
    listen = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); open('done', 'w'); time.sleep(600)"
    add_task(suite, "server", f'python3 -c "{listen}" &>/dev/null & until [ -e done ]; do sleep 0.02; done')
    for name in ("reworded", "old"):
        add_task(suite, name)
    [old] = [row for row in sweep(f"suite={suite}") if row["task"] == "old"]
    (out / f"diffs/{old['session']}.patch").unlink()
    write(suite, {"reworded/instruction.md": "touch other", "ignored/tests/test.sh": "test -f done"})
    write(suite, {"solvable/tests/test.sh": "test -f $TMPDIR/a", "server/tests/test.sh": "false"})
    with pytest.raises(Failure) as raised:
        dshconf.rescore(out)
    for why in (
        "temp .*same tests now give 0",
        "solvable .*more than files",
        "server .*lacks a running server",
        "ignored .*lacks done",
        "reworded .*instruction",
        "old .*no stored diff",
    ):
        assert re.search(why, str(raised.value))
    assert set(rewards(out).values()) == {1}
    with pytest.raises(ConfigError, match="task ignored has changed"):
        sweep(f"suite={suite}")


def test_a_judge_can_be_added_afterwards(sweep, server, suite, out):
    add_task(suite, "a")
    sweep(f"suite={suite}")
    with ModelServer() as judge:
        judge.fallback = '{"solved": {"score": 3}}'
        words = "+bundle=[judge]", "model@app.scorers.rubric.model=ollama", f"scorers.rubric.model.base_url={judge.url}"
        [row] = dshconf.rescore(out, *words, reward="rubric").rows
        assert (row["reward"], row["metric:verifier"]) == (0.3, 1) and "authorization" not in judge.requests[0].headers
        assert len(sweep(f"suite={suite}", *words, "reward=rubric", "trials=2")) == 2
        result = dshconf.rescore(out, reward="verifier")
    assert [(row["reward"], row["metric:rubric"]) for row in result.rows] == [(1, 0.3)] * 2
    assert [each["measure"] for each in result.verdicts if each["model_labelled"]] == ["metric:rubric"]
    assert len(server.requests) == 4


def test_a_rescore_from_python_takes_taggers(sweep, suite, out):
    add_task(suite, "a")
    sweep(f"suite={suite}")
    [row] = dshconf.rescore(out, "+taggers.idle._target_=dshconf.experiments.tags.taggers.RanNothing").rows
    assert row["tag:idle"] is False


def test_a_sweep_with_no_trial_says_so(sweep, suite, out):
    add_task(suite, "a")
    sweep(f"suite={suite}")
    (out / "results.jsonl").write_text("")
    with pytest.raises(ConfigError, match="no finished trial"):
        dshconf.rescore(out)


def test_someone_elses_command_is_not_run(sweep, suite, out, tmp_path):
    add_task(suite, "a")
    sweep(f"suite={suite}")
    theirs = shutil.copytree(out, tmp_path / "theirs")
    manifest = json.loads((theirs / "sweep.json").read_text())
    manifest["command"].append("world._target_=their.Code")
    (theirs / "sweep.json").write_text(json.dumps(manifest))
    with pytest.raises(ConfigError, match="give suite="):
        dshconf.rescore(theirs)
    assert dshconf.rescore(theirs, suite=suite).rows[0]["reward"] == 1


def test_no_file_of_a_sweep_holds_a_secret(sweep, suite, out):
    secret = "made-up-9f3Kq7Zx2Lm8"
    add_task(suite, "a", "cp .env done", test="cat done", **{"workspace/.env": f"API_TOKEN={secret}\n"})
    sweep(f"suite={suite}")
    for _ in range(2):
        texts = [path.read_text() for path in out.rglob("*") if path.is_file()]
        data = json.loads(re.search('id="data">(.*?)</script>', (out / "report.html").read_text())[1])
        [shown] = [gzip.decompress(base64.b64decode(text)).decode() for text in data["transcripts"].values()]
        assert secret not in str([texts, shown]) and "API_TOKEN=[secret:API_TOKEN]" in shown
        write(suite, {"a/tests/test.sh": "cat .env"})
        dshconf.rescore(out).export(out / "trials.jsonl")
    assert not [path for path in (out / "report.html", *out.glob("diffs/*")) if path.stat().st_mode & 0o077]
