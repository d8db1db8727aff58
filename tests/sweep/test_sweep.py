import json
import random
import re
import signal
import threading
import time

import pytest
import yaml
from scripted import HANG, Raw, Reply, bash, call, failure
from suites import add_task, messages, obey, rewards, rows, write
from support import ROOT, running, unique_sleep, wait_for

import dshconf
from dshconf.apps.cli.sweep import main
from dshconf.compose.composer import HydraComposer
from dshconf.experiments.sweep.trial_state import SharedLimits
from dshconf.util.errors import ConfigError, Failure

SECTION = "prompt.sections.environment"
PRICES = "model.prices.deepseek-flash={input:0,cached:0,output:100000}"  # a dollar a reply
DELEGATE = call("subagent", task="touch done")


def planted(seed):
    """Solves nine times in ten if the prompt names the workspace, and twice in ten if not."""
    dice = random.Random(seed)

    def answer(request):
        chance = 0.9 if "The workspace is" in messages(request, "system")[0] else 0.2
        return obey(request) if messages(request, "tool") or dice.random() < chance else "I give up."

    return answer


def test_a_planted_effect_is_found_and_an_absent_one_is_not(cli, server, words, suite, out, workspace, home):
    for number in range(10):
        add_task(suite, f"task-{number}")
    server.fallback = planted(1)
    swept = "tools=[bash],[bash,editor]", f"{SECTION}=false,true"
    done = cli("-m", *words, f"suite={suite}", "trials=2", "concurrency=1", *swept)

    assert done.returncode == 0, done.stderr
    assert len({(row["variant"], row["task"], row["trial"]) for row in rows(out)}) == len(rows(out)) == 80
    effects = {line.split()[0]: line for line in done.stdout.splitlines() if line.strip()}
    assert "not distinguishable" in effects["tools"]
    assert "better" in effects[SECTION]
    assert "80/80 done" in done.stderr and "identical" not in done.stderr
    assert all((out / "sessions" / f"{row['session']}.jsonl").exists() for row in rows(out))
    assert len({str(row["fingerprint"]) for row in rows(out)}) == 4
    assert (out / "report.html").exists() and (out / "results.csv").exists()
    assert not list(workspace.iterdir()) and not list((home / "tmp").glob("*-*"))


def test_variants_take_each_task_together_and_take_turns_to_go_first(sweep, suite):
    for name in "abc":
        add_task(suite, name)
    done = sweep(f"suite={suite}", "concurrency=1", "limits.steps=7,8")
    assert [row["task"] + row["variant"][-1] for row in done] == ["a7", "a8", "b8", "b7", "c7", "c8"]


def test_concurrency_is_the_number_of_trials_at_once(sweep, server, suite):
    add_task(suite, "a")
    together = threading.Barrier(3, timeout=20)
    server.fallback = lambda request: (together.wait(), "done")[1]
    assert len(sweep(f"suite={suite}", "trials=6", "concurrency=3")) == 6
    assert not together.broken


def test_a_single_task_is_literal_and_runs_on_copies(cli, server, minimal, workspace, home):
    write(workspace, {"n": "start\n"})
    server.fallback, task = obey, "echo 'a,b ${HOME} 修复' >> n"
    done = cli(*minimal, f"task={task}", "trials=2", "verify=[ $(grep -c 'a,b ${HOME}' n) = 1 ]", "workspaces=true")

    assert done.returncode == 0, done.stderr
    [out] = (home / "sweeps").iterdir()
    assert [row["reward"] for row in rows(out)] == [1, 1]
    assert [path.read_text() for path in out.glob("workspaces/*/n")] == ["start\na,b ${HOME} 修复\n"] * 2
    assert [path.name for path in workspace.iterdir()] == ["n"] and (workspace / "n").read_text() == "start\n"


def test_limits_and_a_full_context_are_verified_and_scored(sweep, server, suite, clock):
    sleep = unique_sleep()
    clock.skip_when(lambda: running(sleep), 30)
    add_task(suite, "steps")
    add_task(suite, "time", f"touch done; {sleep}", **{"task.toml": "[agent]\ntimeout_sec = 30\n"})
    add_task(suite, "window", "overflow")
    full = failure(400, "maximum context length")
    server.fallback = lambda request: full if "overflow" in messages(request, "user") else obey(request)
    found = sweep(f"suite={suite}", "limits.steps=1", "concurrency=1")
    ended = {row["task"]: (row["status"], row["reward"]) for row in found}
    assert ended == {"steps": ("limit", 1), "time": ("limit", 1), "window": ("failed", 0)}


def test_an_infrastructure_error_is_retried_never_scored_and_run_again(sweep, server, suite, out):
    add_task(suite, "a")
    add_task(suite, "b", "touch done # cursed")
    server.script(failure(500))
    server.fallback = lambda request: failure(503) if b"cursed" in request.body else obey(request)
    words = f"suite={suite}", "concurrency=1", "plugins.retry.retries=0"
    with pytest.raises(Failure, match="1 trial"):
        sweep(*words)
    assert [(row["status"], row["reward"], row["attempts"]) for row in rows(out)] == [
        ("completed", 1, 2),
        ("error", None, 3),
    ]

    server.fallback, before = obey, len(server.requests)
    assert [row["reward"] for row in sweep(*words)] == [1, 1]
    assert len(server.requests) == before + 2


def test_one_rate_limit_holds_back_the_other_trials(sweep, server, suite, monkeypatch):
    add_task(suite, "a")
    times, both, heard, pause = [], threading.Barrier(2, timeout=60), threading.Event(), SharedLimits.pause
    monkeypatch.setattr(SharedLimits, "pause", lambda *given: (pause(*given), heard.set()))

    def once_heard(request):
        return heard.wait(60) and obey(request)

    def first(reply):
        return lambda request: (both.wait(), times.append(time.monotonic()), reply or once_heard(request))[2]

    server.script(first(failure(429, retry_after="1")), first(None))
    server.fallback = lambda request: (times.append(time.monotonic()), obey(request))[1]
    assert [row["reward"] for row in sweep(f"suite={suite}", "trials=2")] == [1, 1]
    assert min(times[2:]) >= min(times) + 1


def test_time_lost_to_rate_limits_is_not_held_against_the_agent(sweep, server, suite, out, clock, monkeypatch):
    add_task(suite, "a")
    server.fallback = failure(429, retry_after="30")
    monkeypatch.setattr(SharedLimits, "pause", lambda *_: clock.skip(25))
    with pytest.raises(Failure, match="not scored"):
        sweep(f"suite={suite}", "limits.seconds=25", "retries=0")
    assert rewards(out) == {"a": None}


def test_the_budget_covers_every_run_and_stops_a_trial_unscored(sweep, server, suite, out, capsys):
    add_task(suite, "a")
    words = f"suite={suite}", "trials=4", "concurrency=1", PRICES
    for _ in range(2):
        with pytest.raises(Failure, match="budget=5"):
            sweep(*words, "budget=5")
        assert (len(server.requests), [row["cost"] for row in rows(out)]) == (5, [2, 2])
    assert len(sweep(*words, "budget=20")) == 4
    assert "$9.00 in all" in capsys.readouterr().out


def test_a_subagent_stops_at_the_budget(sweep, server, suite, out):
    add_task(suite, "a")
    server.script(DELEGATE)
    server.fallback = bash("true")
    with pytest.raises(Failure, match=r"budget=3, with \$3.0"):
        sweep(f"suite={suite}", "profile=standard", PRICES, "budget=3", "limits.steps=9")
    assert (len(server.requests), rows(out)) == (3, [])


def test_a_provider_that_fails_a_subagent_is_an_infrastructure_error(sweep, server, suite):
    add_task(suite, "a")
    server.script(DELEGATE, failure(503), DELEGATE, bash("touch done"), "done", "done")
    [row] = sweep(f"suite={suite}", "+tools=[subagent]", "plugins.retry.retries=0", PRICES)
    assert (row["reward"], row["attempts"], row["cost"]) == (1, 2, 4)


def test_a_variant_with_no_result_may_be_put_right(sweep, server, suite, home):
    add_task(suite, "a")
    server.fallback = lambda request: failure(401) if request.json["model"] == "wrong" else obey(request)
    write(home, {"conf/patch/other.yaml": "model: {name: wrong}"})
    with pytest.raises(Failure, match="1 trial"):
        sweep(f"suite={suite}", "patch=[],[other]")
    write(home, {"conf/patch/other.yaml": "model: {name: right}"})
    assert [row["reward"] for row in sweep(f"suite={suite}", "patch=[],[other]")] == [1, 1]


@pytest.mark.parametrize(
    ("step", "checkpoints", "files", "told"),
    [(0, False, ["start.txt"], False), (1, False, ["start.txt"], True), (1, True, ["done", "start.txt"], False)],
)
def test_a_fork_of_a_trial_gets_files(sweep, server, suite, out, tmp_path, step, checkpoints, files, told):
    add_task(suite, "a")
    [row] = sweep(f"suite={suite}", "+bundle=[checkpoints]", f"checkpoints={checkpoints}")
    server.script(bash(f"ls; cat {suite}/a/tests/test.sh 2>/dev/null; true"), "done")
    elsewhere = [f"workspace={tmp_path}/fork"] * step
    assert dshconf.run("look", f"fork={out}/sessions/{row['session']}.jsonl@{step}", *elsewhere).status == "completed"
    assert (server.results[-1].split(), b"as they were at the start" in server.requests[-1].body) == (files, told)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_sweep_keeps_its_trials_and_runs_only_the_rest(cli, sweep, server, words, suite, out, number):
    add_task(suite, "a")
    server.script("no", "no", Raw([HANG]))
    more = f"suite={suite}", "trials=2", "concurrency=1", f"{SECTION}=true,false"
    process = cli.start("-m", *words, *more)
    wait_for(lambda: len(server.requests) == 3)
    with pytest.raises(ConfigError, match="another sweep is running"):
        sweep(*more)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == (130 if number == signal.SIGINT else -number)

    kept = rows(out)
    assert sweep(*more)[:2] == kept
    assert [row["reward"] for row in rows(out)] == [0, 0, 1, 1] and len(server.requests) == 7


def test_a_change_is_refused_by_name_and_more_of_the_same_is_not(sweep, server, suite, tmp_path, out):
    add_task(suite, "a")
    section = write(tmp_path / "conf", {"prompt/sections/identity.j2": "In {{ workspace }}."})
    words = f"suite={suite}", "--config-dir", str(section)
    sweep(*words, "limits.steps=5,6")

    def refused(cause, *more):
        with pytest.raises(ConfigError, match=cause):
            sweep(*words, *more)

    refused("tools.bash.timeout", "limits.steps=5,6", "tools.bash.timeout=3")
    refused("tools.bash.timeout", "limits.steps=7,8", "tools.bash.timeout=3")
    refused("varies limits.steps", "limits.seconds=50,60")
    write(section, {"prompt/sections/identity.j2": "Other."})
    refused("text of the prompt", "limits.steps=5,6")
    write(section, {"prompt/sections/identity.j2": "In {{ workspace }}."})
    add_task(suite, "a", test="true")
    refused("task a has changed", "limits.steps=5,6")
    assert len(server.requests) == 4 and len(rows(out)) == 2

    add_task(suite, "a")
    add_task(suite, "0")
    assert len(sweep(*words, "limits.steps=5,6,7", "concurrency=2")) == 6
    assert len(server.requests) == 12


def test_twin_variants_are_warned_of_before_any_request(sweep, server, suite, capsys):
    add_task(suite, "a")
    said = []
    server.script(lambda request: said.append(capsys.readouterr().err) or Reply("no"))
    sweep(f"suite={suite}", "tools=[bash]", f"{SECTION}=true", "+tools=[],[bash]", "concurrency=1")
    assert re.search(r"\[\].*\[bash\].* identical .*same config", said[0])


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("trials=0", "trials must be"),
        ("trials=1,2", "takes one value"),
        ("limits.stepz=1,2", "did you mean limits.steps"),
        ("tools=[bash],[bsh]", "did you mean bash"),
        ("limits.steps=interval(1,9)", "does not support"),
        ("hydra/launcher=joblb", "did you mean joblib"),
        ("hydra.sweeper.nope=1", "nope"),
        ("task=x", "not both"),
        ("model.key_env=ABSENT_KEY", "ABSENT_KEY"),
        ("model.name=deepseek-flash,unpriced", "budget cannot be kept"),
    ],
)
def test_bad_words_are_refused_before_anything_is_spent_or_written(sweep, server, suite, out, word, cause):
    add_task(suite, "a")
    with pytest.raises(ConfigError, match=cause):
        sweep(f"suite={suite}", "budget=1", word)
    assert not server.requests and not out.parent.exists()


def test_optuna_maximises_the_score(sweep, server, suite, out):
    add_task(suite, "a", test="echo 0.$(wc -l < n) > $REWARD_FILE")
    server.fallback = bash("echo >> n")
    optuna = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=14", "hydra.sweeper.sampler.seed=1"
    done = sweep(f"suite={suite}", *optuna, "limits.steps=1,2,3,4")
    best = yaml.safe_load((out / "optimization_results.yaml").read_text())
    assert (best["best_params"], best["best_value"]) == ({"limits.steps": 4}, 0.4)
    assert len(done) == len(json.loads((out / "sweep.json").read_text())["variants"]) <= 4


def test_optuna_goes_on_past_a_variant_with_no_score_and_resumes(sweep, server, suite, out):
    add_task(suite, "a")
    words = f"suite={suite}", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "limits.seconds=interval(50.0,60.0)"
    server.script(failure(401))
    with pytest.raises(Failure, match="1 trial"):
        sweep(*words)
    assert yaml.safe_load((out / "optimization_results.yaml").read_text())["best_value"] == 1
    assert [row["reward"] for row in sweep(*words)] == [1, 1] and len(server.requests) == 5


def test_dump_config_shows_each_variant(capsys):
    main(["-m", "profile=glob(m*)", "tools=[bash],[editor]"], HydraComposer(), dump=True)
    trees = yaml.safe_load_all(capsys.readouterr().out)
    assert [list(tree["tools"]) for tree in trees] == [["bash"], ["editor"]]


def test_the_example_runs(sweep, suite):
    add_task(suite, "a")
    done = sweep(f"suite={suite}", "--config-dir", str(ROOT / "examples/sweep"), "hydra/sweeper=ablation")
    assert len({row["fingerprint"]["prompt"] for row in done}) == 2 and len(done) == 4
