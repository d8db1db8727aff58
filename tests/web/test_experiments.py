"""Experiments are planned, run and followed in the page, by the command that it shows."""

import json
import shlex
import subprocess
import threading

import pytest
from pages import click, confirm, shows
from planted import Planted, write_suite
from playwright.sync_api import expect
from scripted import DONE, Raw, bash, chunk
from suites import add_task, messages, obey, rows, write
from support import wait_for

import dshconf
from dshconf.apps.web.experiments.experiment import Experiment
from dshconf.apps.web.experiments.process import Process
from dshconf.apps.web.screens.experiment_form import Plan
from dshconf.compose.composer import HydraComposer
from dshconf.experiments import results
from dshconf.experiments.mining.store import OUTCOMES, MiningProgress
from dshconf.experiments.sweep.attempts import marked
from dshconf.experiments.tune.journal import SEARCH, Journal


def enter(page, **fields):
    for name, value in fields.items():
        page.locator(f"#plan [name={name}]").fill(str(value))


def marks(page, state):
    return page.locator(f"#run-table [data-trial={state}]")


def held(server, gate):
    """The task that says `wait` gets its reply once the gate opens."""
    late = Raw([chunk({"content": "late"}), gate, chunk({}, "stop"), DONE])
    server.fallback = lambda request: late if messages(request, "user")[0] == "wait" else obey(request)


def waiting(server):
    return sum(messages(request, "user")[0] == "wait" for request in server.requests)


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "my runs"
    Process(tmp_path / "my runs").stop()


@pytest.fixture
def suite(tmp_path):
    add_task(tmp_path / "suite", "easy")
    return add_task(tmp_path / "suite", "slow", "wait").parent


def test_a_sweep_is_planned_started_stopped_after_a_restart_and_resumed(visit, site, server, suite, out, home):
    held(server, gate := threading.Event())
    page = visit("profile=minimal")
    click(page, "Composition", "link")
    page.get_by_role("switch", name="editor").uncheck()
    click(page, "Sweep", "link")
    enter(page, suite=suite / "nowhere", out=out)
    page.get_by_label("Key to vary").fill("limits.steps")
    page.get_by_label("Values").fill("5,6")
    click(page, "Start")
    shows(page, "nowhere", ".launch > .problem[role=alert]")
    assert not out.exists() and not [*home.glob("sweeps/*")]
    page.reload()
    enter(page, suite=suite)
    click(page, "Estimate")
    shows(page, "2 variants × 2 tasks", "#estimate")
    command = shlex.split(page.locator("#command").inner_text())
    click(page, "Start")
    expect(marks(page, "passed")).to_have_count(2)
    expect(marks(page, "running")).to_have_count(2)
    shows(page, "Time leftabout", ".figures")
    assert ["dshconf", *results.read_manifest(out).command] == command and "~tools.editor" in command
    wait_for(lambda: waiting(server) == 2)

    site.stop()
    page.goto(site.start("profile=minimal").link)
    click(page, "Sweeps", "link")
    page.get_by_role("link", name="my runs").click()
    click(page, "Stop")
    shows(page, "stopped 2 of 4 trials", "#run-heading")
    click(page, "Resume…")
    is_open = []  # or a click could go to the screen that is about to be replaced
    page.route(
        "**/api/screen/**", lambda route: (is_open.append(page.get_by_role("dialog").is_visible()), route.continue_())
    )
    confirm(page, "Resume")
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.unroute("**/api/screen/**")
    assert is_open == [True]
    wait_for(lambda: waiting(server) == 4)
    click(page, "Report", "tab")
    shows(page, "the sweep has run since", "#run-report")
    click(page, "Write one now")
    expect(page.locator("#run-old")).to_be_hidden()
    gate.set()
    shows(page, "finished 4 of 4 trials", "#run-heading")
    expect(page.locator("#run-old")).to_be_hidden()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("50%")
    assert len(rows(out)) == 4
    click(page, "Sessions", "tab")
    click(page, "Progress", "tab")
    page.get_by_title("slow, limits.steps=6, trial 1: failed").click()
    for text in ("slow · trial 1", "failed, reward 0", "my runs", "limits.steps=6"):
        shows(page, text, "#heading")
    shows(page, "failed, reward 0")
    expect(page.locator("#log")).not_to_contain_text("completed")


def test_a_terminals_sweep_is_followed_and_a_large_one_is_paged_edited_and_removed(visit, server, suite, minimal, out):
    held(server, gate := threading.Event())
    page = visit()
    click(page, "Sweeps", "link")
    terminal = threading.Thread(target=dshconf.sweep, args=[*minimal, f"suite={suite}"])
    terminal.start()
    try:
        page.get_by_role("link", name="1 of 2 trials").click()
        shows(page, "in another process", "#run-heading")
        marks(page, "running").click()
        shows(page, "slow · trial 1", "#heading")
    finally:
        gate.set()
        terminal.join()
    shows(page, "failed, reward 0", "#heading")

    tasks, variants = [f"t{n:04}" for n in range(2000)], [results.Variant(name=name) for name in "ab"]
    results.write_manifest(out, results.Manifest(tasks=dict.fromkeys(tasks, ""), variants=variants, command=["-m"]))
    done = [results.Trial(variant=v, task=t, trial=1, status="completed", reward=1.0) for t in tasks for v in "ab"]
    results.write_trials(out, done[:-1])
    click(page, "Sweeps", "link")
    page.get_by_label("Add a sweep").fill(str(out))
    click(page, "Add")
    click(page, "1,901–2,000")
    expect(marks(page, "waiting")).to_have_count(1)
    results.append_trial(out, results.Trial(variant="b", task=tasks[-1], trial=1, status="error"))
    shows(page, "ended with errors 3,999 of 4,000 trials, 1 error", "#run-heading")
    expect(page.get_by_role("button", name="Resume…")).to_be_hidden()  # its command is someone else's
    page.get_by_label("Filter by name").fill("T1999")
    expect(marks(page, "passed")).to_have_count(1)

    moved = out.rename(out.with_name("moved"))
    shows(page, "is gone", "#run-summary")
    click(page, "Sweep menu")
    click(page, "Edit…")
    page.get_by_label("Name", exact=True).fill("big #1")
    page.get_by_label("Folder, if").fill(str(moved))
    confirm(page, "Save")
    shows(page, "big #1", "#run-heading")
    click(page, "Sweeps", "link")
    shows(page, "3,999 of 4,000 trials, 1 error", "#experiments")
    page.get_by_role("link", name="big #1").click()
    click(page, "Sweep menu")
    click(page, "Remove from the list…")
    confirm(page, "Remove")
    expect(page.locator("#experiments > a")).to_have_count(1)
    assert len(rows(moved)) == 4000


def test_a_suite_is_mined_and_text_is_tuned(visit, server, workspace, out, tmp_path):
    git = ["git", "-C", workspace, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for n in (1, 2):
        write(workspace, {"value": f"{n}\n", "test.sh": f"grep -qx {n} value && echo 1 passed\n"})
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", f"Count to {n}"]):
            subprocess.run([*git, *step], check=True)
    page = visit("profile=minimal")
    click(page, "Composition", "link")
    click(page, "Mine", "link")
    enter(page, verify="sh test.sh # a,b ${c}", out=out, more="shortcuts=null")
    click(page, "Estimate")
    shows(page, "at most 1:", "#estimate")
    click(page, "Start")
    shows(page, "finished kept 1 of 2 commits", "#run-heading")
    shows(page, "Count to 2", "#run-grid")
    assert "sh test.sh # a,b ${c}" in next(out.glob("*/task.toml")).read_text()
    click(page, "Sweep them")
    expect(page.get_by_label("Suite")).to_have_value(str(out))

    pytest.importorskip("gepa")
    server.fallback = Planted(phrases=["Always"], gain=1, base=(0, 0))
    click(page, "Tune", "link")
    page.get_by_label("Texts to improve").fill("prompt.sections.guidance")
    enter(
        page, suite=write_suite(tmp_path / "jobs", 4), max_trials=12, more="final_trials=1 check=false max_proposals=1"
    )
    click(page, "Estimate")
    shows(page, "up to 12, on 4 tasks", "#estimate")
    shows(page, "more, with max_proposals=1", "#estimate")
    click(page, "Start")
    expect(page.locator("#run-heading")).to_contain_text("finished", timeout=120_000)
    shows(page, "held-out", "#run-summary")
    click(page, "Report", "tab")
    page.emulate_media(color_scheme="null")  # an emulated one would also bind the frame
    page.locator("[data-theme-switch]").click()
    expect(page.frame_locator("iframe").locator("body")).to_have_css("background-color", "rgb(20, 22, 25)")
    click(page.frame_locator("iframe"), "The held-out comparison", "link")
    page.frame_locator("iframe").locator(".grid button").first.click()
    page.wait_for_url(lambda url: url.endswith("phase=held-out"))
    page.reload()
    expect(page.frame_locator("iframe").get_by_role("dialog")).to_contain_text("Trial 1: failed")


def test_the_command_keeps_one_providers_address_from_the_others_and_hides_the_link(site, server, tmp_path):
    client = site.start(output=tmp_path / "nohup.out").client()

    def command(key, values):
        plan = {"kind": "sweep", "fresh": "x", "suite": "tasks", "varied": [[key, values]]}
        return shlex.split(client.post("/api/experiments/command", content=json.dumps(plan)).json()["command"])

    assert f"model.base_url={server.url}" in command("profile", "minimal,standard")
    both = command("model", "deepseek,openai")
    assert server.url not in str(both)
    add_task(tmp_path / "tasks", "peek")
    server.script(bash(f"cat {tmp_path}/nohup.out"), "Done.")
    own = [arg for arg in command("profile", "minimal")[2:] if not arg.startswith("suite=")]
    dshconf.sweep(*own, f"suite={tmp_path / 'tasks'}")
    assert "token=" not in server.results[0] and "~/.ssh" not in str(own)
    assert (
        str(tmp_path / "nohup.out") in next(tmp_path.glob("state/sweeps/x/sessions/*.jsonl")).read_text().split("\n")[0]
    )


def test_mining_and_a_search_tell_the_time_left(tmp_path, monkeypatch):
    (mined := tmp_path / "mined").mkdir()
    (mined / OUTCOMES).touch()
    assert Experiment("", mined).seconds_left() is None
    monkeypatch.setattr("time.time", lambda: 110.0)
    MiningProgress(began=100, total=4).advance(mined)
    assert Experiment("", mined).seconds_left() == 30

    search = tmp_path / "tuned" / SEARCH
    results.write_manifest(search, results.Manifest(tasks={"a": "", "b": ""}, variants=[results.Variant(name="v")]))
    Journal(max_trials=9).store(search.parent)
    with marked(search, ("v", "a", 1), run=100):
        results.append_trial(search, results.Trial(variant="v", task="a", trial=1, status="completed", reward=1.0))
    with marked(search, ("v", "b", 1), run=100):
        assert Experiment("", search.parent).seconds_left() == 80


@pytest.mark.parametrize("text", ['a "b" \\"c ${x} \'d\'', "x\\", "true", "null", "a,b", "'my tests'"])
def test_a_shell_command_reaches_mining_as_typed(text):
    plan = Plan(kind="mine", repository=".", out="tasks", verify=text, setup=text)
    app = HydraComposer().compose(["mine", *plan.own()])["app"]
    assert (app["verify"], app["setup"]) == (text, text)
