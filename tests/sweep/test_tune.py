import json
import re
from types import SimpleNamespace

import pytest
from planted import Planted, write_suite
from scripted import HANG, ModelServer, Raw, Reply, bash, failure
from suites import every_result, messages, rows, write

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.compose.composer import HydraComposer
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.tasks.task import NamedTests, Task
from dshconf.experiments.tune.engine import TuneRun
from dshconf.experiments.tune.quotes import quoted
from dshconf.experiments.tune.settings import TuneSettings
from dshconf.util.errors import ConfigError, Failure

pytest.importorskip("gepa")
PROPOSER_KEY = "made-up-proposer-credential"
AWKWARD = "Always look first.\n{{ 7*7 }} {% if %} ${oc.env:HOME} \\${x} ??? 'a': \"b\" # <script>é</script>\n\n  ok \\"


@pytest.fixture
def proposer(monkeypatch):
    monkeypatch.setenv("PROPOSER_AUTH", PROPOSER_KEY)  # a name that no pattern for secrets matches
    with ModelServer() as proposer:
        proposer.fallback = f"Here it is: <text>{AWKWARD}</text>"
        yield proposer


@pytest.fixture
def args(words, server, proposer, suite):
    server.fallback = Planted(phrases=["Always look first."], gain=1, base=(0, 0))
    model = f"proposer.model={{base_url:'{proposer.url}',key_env:PROPOSER_AUTH}}"
    return [
        *words,
        model,
        f"suite={write_suite(suite, 4)}",
        "check=false",
        "final_trials=1",
        "max_trials=60",
        "plugins.git=null",
    ]


@pytest.fixture
def tune(args):
    return lambda *more: dshconf.tune(*args, *more, progress=Progress())


def plan(out):
    return json.loads((out / "tune.json").read_text())["plan"]


def sent_with_patch(server, minimal, out, task, *more):
    server.script("done")
    dshconf.run(f"Do {task}.", *minimal, *more, "--patch", str(out / "best.yaml"))
    return server.requests[-1].json


def test_it_finds_a_planted_gain_and_the_proposer_sees_nothing_held_out(
    args, server, proposer, minimal, suite, out, capsys
):
    write_suite(suite, 8)
    model = server.fallback
    look = bash(f"env; cat {out}/tune.json {out}/proposals/* {out}/search/verifier/*; touch done")
    server.fallback = lambda request: look if (reply := model(request)) == bash("touch done") else reply
    args += ["model@app.proposer.model=deepseek"]
    assert dispatch(["tune", *args, "held_out=0.6"]) == 0
    assert capsys.readouterr().out.startswith("The tuned config is better on the held-out tasks, by 100 pts\n")
    held_out, read = plan(out)["held_out_tasks"], "".join(each.body.decode() for each in proposer.requests)
    assert len(held_out) == 5 and not any(task in read for task in held_out)
    assert set(re.findall(r"verdict of (job-\d+)", read)) <= set(plan(out)["search_tasks"])
    assert "verdict of job-" in read and "Tags: " in read and "Call: bash" in read
    assert {row["task"] for row in rows(out / "search")}.isdisjoint(held_out)
    seen = "".join(every_result(server))
    assert "PATH=" in seen and not re.search("PROPOSER_AUTH|held_out_tasks|verdict of", seen)
    assert {each.headers["authorization"] for each in proposer.requests} == {f"Bearer {PROPOSER_KEY}"}
    assert PROPOSER_KEY not in str(server.requests) and "<script>é" not in (out / "report.html").read_text()
    task = held_out[0]
    winners = [each.json for each in server.requests if task in str(each.body) and "look" in str(each.body)]
    assert winners[0]["messages"][0]["content"].endswith(AWKWARD)
    assert sent_with_patch(server, minimal, out, task) == winners[0]

    asked = len(server.requests), len(proposer.requests)
    assert dispatch(["tune", *args, "held_out=0.6", "max_trials=99", "output=json"]) == 0
    outcome = json.loads(capsys.readouterr().out)
    assert (outcome["verdict"], outcome["trials"]) == ("better", {"search": 6, "held_out": 10})
    assert (len(server.requests), len(proposer.requests)) == asked and outcome["spent"]["proposer"] > 0
    page = (out / "report.html").read_text()
    (out / "report.html").unlink()
    assert dispatch(["report", str(out), "gate=true", "output=json"]) == 0
    assert json.loads(capsys.readouterr().out) == outcome and (out / "report.html").read_text() == page
    with pytest.raises(ConfigError, match="give one of its sweeps"):
        dshconf.report(out)
    with pytest.raises(ConfigError, match="the split of the tasks changed"):
        dispatch(["tune", *args, "held_out=0.6", "seed=1"])


class EveryText:
    """Edits each text once, and scores only the last candidate."""

    def run(self, problem):
        texts = problem.start
        assert texts["prompt.sections.environment"].startswith("The workspace is $WORKSPACE, on")
        new = dict.fromkeys(texts, AWKWARD) | {"prompt.sections.environment": "Stay in $WORKSPACE."}
        for note in ("{{ status }} {{ 7*7 }}", "{{ status", "It ended.", "It ended with {{ status }}, ${x}."):
            problem.scores(new | {"tools.bash.notes.finished": note}, problem.tasks)


def test_the_patch_gives_the_winners_request_for_each_kind_of_text(tune, server, minimal, workspace, out):
    write(workspace, {"AGENTS.md": "\ufeffOld advice.\r\n", "CLAUDE.md": "Old advice."})
    keys = "tune=[tools.bash.description,AGENTS.md,prompt.sections.environment,tools.bash.notes.finished]"
    given = "+bundle=[instructions]", "prompt.sections.environment=true"
    model = server.fallback
    server.fallback = lambda request: bash("touch done; false") if (r := model(request)) == bash("touch done") else r
    outcome = tune(keys, *given, "final_trials=3", f"search={{_target_:{__name__}.EveryText}}")
    assert outcome.headline.startswith("The gain is not distinguishable") and "may be luck" in outcome.details[0]
    assert [edit["rejected"][:25] for edit in outcome.edits] == ["it changes the Jinja tags"] * 3 + [""]
    assert "Old advice." in str(server.requests[0].body) and (out / "best.AGENTS.md").read_text() == AWKWARD + "\n"
    task = plan(out)["held_out_tasks"][0]
    first, *_, second = (each.json for each in server.requests if task in str(each.body) and "look" in str(each.body))
    assert second["messages"][-1]["content"].endswith("It ended with 1, ${x}.")
    first["messages"][0]["content"] = re.sub(r"Stay in /\S+", f"Stay in {workspace}.", first["messages"][0]["content"])
    assert sent_with_patch(server, minimal, out, task, *given) == first


def test_of_mined_tasks_the_newest_days_are_held_out():
    def held_out(days, **more):
        tasks = [Task(name=f"2026-01-0{day}-{n}", instruction="", commit="c") for n, day in enumerate(days)]
        settings = SimpleNamespace(**{"held_out": 0.4, "seed": 0, "by_date": True} | more)
        return "".join(task.name[9] for task in TuneSettings.split(settings, tasks)[1])

    assert (held_out("9123456789"), held_out("1112223"), held_out("1122")) == ("9789", "2223", "22")
    assert len(held_out("1111", by_date=False)) == 2
    with pytest.raises(ConfigError, match="mine more commits"):
        held_out("1112")


def test_bad_edits_are_rejected_and_a_failed_proposer_is_resumed(tune, server, proposer, out):
    cut = Reply("<text>Always look", finish="length")
    proposer.script("Sure!", cut, "<text>Always look first. Say 7101.</text>", failure(401))
    with pytest.raises(Failure, match="the proposer failed"):
        tune()
    assert "Unfinished" in (out / "report.html").read_text() and not (out / "best.yaml").exists()
    assert "could not be used" in messages(proposer.requests[1], "user")[0] and len(server.requests) == 4
    assert tune("max_proposals=2").verdict == "no edit" and len(server.requests) == 4
    proposer.script("```text\nAlways look first.\n```")
    outcome = tune()
    reasons = ["the reply was cut off", "it quotes the tests or answers of job-01", ""]
    assert [edit["rejected"] for edit in outcome.edits] == reasons and len(proposer.requests) == 5
    assert outcome.trials == {"search": 4, "held_out": 4} and "7101" not in str(server.requests)


def test_another_thread_can_stop_it(args, proposer, out):
    run = TuneRun.of(args, HydraComposer())
    proposer.script(lambda _: run.stop() or Raw([HANG]))
    with pytest.raises(KeyboardInterrupt):
        run.run()
    assert len(rows(out / "search")) == 2 and "Unfinished" in (out / "report.html").read_text()


def test_the_budget_covers_the_proposer_and_keeps_enough_for_the_end(tune, server, proposer, out):
    prices = "model.prices.deepseek-flash={input:10000,cached:10000,output:0}"  # a dollar a request
    with pytest.raises(Failure, match="budget=13 is too small"):
        tune(prices, "budget=13", "concurrency=1")
    proposer.fallback = "No."
    outcome = tune(prices, "budget=25")
    assert outcome.verdict == "no edit" and sum(outcome.spent.values()) == pytest.approx(9)
    assert len(proposer.requests) == 5
    proposer.script("<text>Always look first.</text>")
    outcome = tune(prices, "budget=27")
    assert outcome.spent == pytest.approx({"search": 8, "proposer": 6, "held_out": 8})


def test_the_agents_own_small_model_proposes_within_its_window(words, server, suite, out):
    def answer(request):
        if request.json.get("tools"):
            return "done" if messages(request, "tool") else bash("seq 9000")
        return failure(400, "maximum context length exceeded") if len(request.body) > 6000 else "<text>Be calm.</text>"

    server.fallback = answer
    small = "model.context_window=4096", "model.max_tokens=80", "check=false", "final_trials=1"
    outcome = dshconf.tune(*words, *small, suite=write_suite(suite, 4), max_trials=8, progress=Progress())
    asked = [request.json for request in server.requests if not request.json.get("tools")]
    assert sum(len(message["content"]) for message in asked[0]["messages"]) <= 3 * (4096 - 1024)
    assert len(asked) > 1 and asked[0]["max_tokens"] == 1024 and "max_trials" in outcome.details[0]
    assert outcome.trials == {"search": 4, "held_out": 0} and outcome.edits[0]["after"] == 0


def test_a_search_of_the_users_on_another_launcher(args, proposer, tmp_path, out):
    code = """
class Fixed:
    def run(self, problem):
        for text in ("Say 7102. Always look first.", "Always look first."):
            problem.scores(dict.fromkeys(problem.start, text), problem.tasks)
"""
    folder = write(tmp_path / "conf", {"own_search.py": code})
    own = "--config-dir", str(folder), "search={_target_:own_search.Fixed}", "hydra/launcher=joblib", "concurrency=1"
    assert dispatch(["tune", *args, *own, "hydra.launcher.n_jobs=1"]) == 0
    assert "7102" not in (patch := (out / "best.yaml").read_text()) and "Always look" in patch
    assert not proposer.requests and "joblib" in json.loads((out / "tune.json").read_text())["command"][-3]


@pytest.mark.parametrize(
    ("override", "error"),
    [
        ("max_trials=null", "needs a limit"),
        ("max_trials=7", "at least 8"),
        ("tune=[tools.bash.descripton]", "tools.bash.description"),
        ("tune=[tools.bash.timeout]", "is not a prompt section"),
        ("tune=AGENTS.md", r"\+bundle=\[instructions\]"),
        ("sample=3", "at least 4 tasks"),
        ("limits.steps=1,2", "several values"),
        ("permissions.allow_env=[PROPOSER_*]", "would show the agent PROPOSER_AUTH"),
        ("proposer.model.key_env=MISSING_KEY", "MISSING_KEY"),
    ],
)
def test_what_is_refused_leaves_nothing(override, error, tune, server, out):
    with pytest.raises(ConfigError, match=error):
        tune(override)
    assert not server.requests and not out.exists()


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("Run the tests, and check each result before you finish. Use mv to rename.", None),
        ("The port is 8080, as the task says. Mind the value of an error.", None),
        ("Just do `MV  draft.txt   final.txt`.", "a"),
        ("Make test_empty_cart pass", "a"),
        ("Reply with 'zebra'", "a"),
        ("the capital is Ouagadougou", "a"),
        ("note: assert total(cart) == price * count - ...", "a"),
        ("The sum is 31337", ""),
    ],
)
def test_what_counts_as_a_quote(text, source):
    test = b'assert total(cart) == price * count - rebate\ngrep "zebra" "value" 8080'
    files = {"tests/test.sh": test, "tests/answer": b"Ouagadougou\n", "solution/solve.sh": b"mv draft.txt final.txt"}
    named = NamedTests(command="pytest", must_pass=("t.py::test_empty_cart",))
    task = Task(name="a", instruction="Serve on 8080.", files=files, tests=named)
    assert quoted(text, "", [task], ["expected 31337"]) == source
    assert quoted(text, text, [task], ["expected 31337"]) is None


def test_the_held_out_trials_can_be_rescored(tune, suite, out):
    tune()
    write(suite, {"tasks.toml": (suite / "tasks.toml").read_text().replace("test -e done", "true")})
    assert {row["reward"] for row in dshconf.rescore(out / "held-out").rows} == {1}
