import asyncio
import json
import os
import signal
import threading

import pytest
from scripted import HANG, Raw, failure
from suites import add_task, obey, rows
from support import wait_for

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.experiments.export import conversations
from dshconf.experiments.sweep.engine import open_sweep
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.session.events import AssistantMessage, Summary, UserMessage
from dshconf.util.errors import ConfigError


def in_notebook(call):
    """A kernel runs each cell inside its event loop, and interrupts it with a plain KeyboardInterrupt."""

    async def cell():
        return call()

    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(cell())
    finally:
        loop.close()


def test_a_sweep_returns_flat_rows_and_verdicts_in_a_notebook(words, server, suite, out):
    add_task(suite, "a")
    server.script(failure(401))
    result = in_notebook(
        lambda: dshconf.sweep(*words, "limits.steps=5,6", suite=suite, trials=2, concurrency=1, labels=["five", "six"])
    )
    assert [(row["label"], row["key:limits.steps"], row["reward"]) for row in result.rows] == [
        ("five", "5", None), ("five", "5", 1), ("six", "6", 1), ("six", "6", 1),
    ]  # fmt: skip
    assert {type(value) for each in (*result.rows, *result.verdicts) for value in each.values()} <= {
        str, int, float, bool, type(None),
    }  # fmt: skip
    assert len({tuple(each) for each in result.verdicts}) == 1 and "infrastructure error" in result.cautions[0]
    assert dshconf.report(out) == result and (out / "report.html").exists()


def test_run_works_in_a_notebook_and_refuses_a_sweep(server, minimal, suite):
    server.script("hello")
    assert in_notebook(lambda: dshconf.run("hi", *minimal)).text == "hello"
    for word in (f"suite={suite}", "trials=3"):
        with pytest.raises(ConfigError, match=r"use dshconf\.sweep"):
            dshconf.run("hi", *minimal, word)


def test_an_interrupt_in_a_notebook_keeps_the_finished_trials(words, server, suite, out):
    add_task(suite, "a")
    server.script(obey, obey, lambda _: os.kill(os.getpid(), signal.SIGINT) or Raw([HANG]))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        in_notebook(lambda: dshconf.sweep(*words, suite=suite, trials=2, concurrency=1))
    assert len(rows(out)) == 1 and len(dshconf.sweep(*words, suite=suite, trials=2).rows) == 2


def test_a_strategy_picks_the_trials_and_another_thread_stops_it(words, server, suite, out):
    for name in "ab":
        add_task(suite, name)
    composer, parsed = HydraComposer(), SweepOverrides.parse([*words, f"suite={suite}", "concurrency=1"])
    config = composer.compose(parsed.args({}))
    with open_sweep(composer.build(config, "app"), parsed, composer, config) as run:
        both = run.add([{"limits.steps": "5"}, {"limits.steps": "6"}])
        assert [row.task for row in run.run(both, run.tasks[:1])] == ["a", "a"]
        assert [row.task for row in run.run(both[1:])] == ["a", "b"] and len(server.requests) == 6
        server.script(Raw([HANG]))
        threading.Thread(target=lambda: wait_for(lambda: len(server.requests) == 7) and run.stop()).start()
        with pytest.raises(KeyboardInterrupt):
            run.run(both)
    assert (run.progress.done, run.progress.total, len(rows(out))) == (3, 4, 3)


def test_trials_are_exported_as_they_were_sent(cli, words, server, suite, out, tmp_path):
    add_task(suite, "good")
    add_task(suite, "bad", "true")
    result, file = dshconf.sweep(*words, suite=suite, concurrency=1), tmp_path / "trials.jsonl"
    [record] = map(json.loads, cli("export", out, "passing=true").stdout.splitlines())
    sent = server.requests[-1].json
    sent["messages"][2].pop("reasoning_content")
    assert record["messages"] == [*sent["messages"], {"role": "assistant", "content": "done"}]
    assert (record["tools"], record["task"], record["reward"]) == (sent["tools"], "good", 1)
    for _ in range(2):
        result.export(file, "atif")
    assert [(each["extra"]["reward"], len(each["steps"])) for each in map(json.loads, file.open())] == [(0, 4), (1, 4)]
    with pytest.raises(ConfigError, match="never replaces"):
        result.export(out / "results.jsonl")
    with pytest.raises(ConfigError, match="atif or messages"):
        result.export(file, "html")


def test_a_summary_opens_a_new_conversation():
    events = [UserMessage("go", seq=1), AssistantMessage("one", seq=2), Summary(2, "so far"), AssistantMessage("two")]
    assert [[message["content"] for message in each["messages"]] for each in conversations(events)] == [
        ["go", "one"],
        ["so far", "two"],
    ]


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_a_sweep_does_not_replace_the_users_own_report(words, suite, out, name):
    add_task(suite, "a")
    out.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(ConfigError, match=f"holds a {name}"):
        dshconf.sweep(*words, suite=suite)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
