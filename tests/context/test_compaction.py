import asyncio
import json
import random

import pytest
from scripted import Reply, bash, failure

import dshconf
from dshconf.commands import Commands
from dshconf.compose.composer import HydraComposer
from dshconf.plugins.context.gauge import Gauge
from dshconf.session import codec, store
from dshconf.session.requests import request_at

OVERFLOW = failure(400, "This model's maximum context length is exceeded")


def is_summary_request(request):
    return "replaced by a summary, which you now write" in request.json["messages"][-1]["content"]


class Window:
    """A provider that counts three bytes as a token, and refuses what does not fit beside the reserve."""

    def __init__(self, server, size, replies, summary="SUMMARY"):
        self.size, self.replies, self.summary, self.refused = size, iter(replies), summary, 0
        server.fallback = self

    def __call__(self, request):
        tokens = len(request.body) // 3
        if tokens + request.json.get("max_tokens", 0) > self.size:
            self.refused += 1
            return OVERFLOW
        reply = self.summary if is_summary_request(request) else next(self.replies, "done")
        reply = Reply(reply) if isinstance(reply, str) else reply
        if isinstance(reply, Reply):
            reply.usage = {"prompt_tokens": tokens, "completion_tokens": len(reply.reasoning) // 3 + 30}
        return reply


def printing(size, text="x"):
    return bash(f"printf '{text}%.0s' $(seq {size})")


@pytest.fixture
def words(minimal):
    return lambda window, reserve=1000: [
        *minimal,
        "+bundle=[context]",
        f"model.context_window={window}",
        f"model.max_tokens={reserve}",
    ]


def finish(*words, task="keep the API stable"):
    result = dshconf.run(task, *words)
    assert (result.status, result.error, result.text) == ("completed", "", "done")
    return result


def test_pruning_comes_first_and_the_log_keeps_the_originals(server, words, logged, cli):
    window = Window(server, 20_000, [printing(6000) for _ in range(10)])
    result = finish(*words(20_000))
    assert logged("history/prune") and not logged("history/summary") and not window.refused
    assert "dropped to save context" in server.results[0] and "x" * 6000 in server.results[-1]
    assert all("x" * 6000 in event["text"] for event in logged("tool/result"))
    assert "results shortened" in cli("show", result.session).stdout


def test_a_summary_extends_the_cached_prefix_and_is_paid_for(server, words, logged):
    window = Window(server, 6000, [printing(900) for _ in range(14)])
    result = finish(*words(6000))
    index = next(i for i, request in enumerate(server.requests) if is_summary_request(request))
    before, asked, after = (request.json for request in server.requests[index - 1 : index + 2])
    assert asked["tools"] == before["tools"]
    assert asked["messages"][:-1] == before["messages"][: len(asked["messages"]) - 1]
    assert "SUMMARY" in after["messages"][1]["content"] and "keep the API stable" in after["messages"][1]["content"]
    assert not window.refused and logged("model/spend")[0]["source"] == "summary"
    assert result.usage.input == sum(len(request.body) // 3 for request in server.requests)


def test_the_reserve_is_counted(server, words, logged):
    """At 65% of the window, a reserve of 40% no longer fits."""
    window = Window(server, 10_000, [printing(900) for _ in range(25)])
    finish(*words(10_000, reserve=4000))
    assert logged("history/summary") and not window.refused


def test_the_providers_count_triggers_it_and_not_our_estimate(server, words, logged):
    counted = Reply(calls=bash("true").calls, usage={"prompt_tokens": 90_000, "completion_tokens": 5})
    server.script(*(printing(900) for _ in range(5)), counted, "SUMMARY", "done")
    finish(*words(100_000))
    assert "SUMMARY" in logged("history/summary")[0]["text"]


def test_a_window_smaller_than_configured_is_survived_though_the_summary_request_overflows_too(server, words, logged):
    thinking = [Reply(calls=printing(500).calls, reasoning="hm " * 500) for _ in range(20)]
    server.script(*thinking[:12])
    window = Window(server, 4000, thinking[12:])
    finish(*words(100_000))
    assert window.refused >= 2 and "SUMMARY" in logged("history/summary")[0]["text"]


def test_an_overflow_is_survived_where_the_prompt_is_most_of_the_request(server, words, logged):
    server.script(*(printing(100) for _ in range(3)), OVERFLOW, "SUMMARY", "done")
    finish(*words(100_000), "profile=standard")
    assert len(logged("history/summary")) == 1 and len(server.results) == 1


@pytest.mark.parametrize("summary", [failure(400), OVERFLOW, bash("touch ran")])
def test_without_a_summary_from_the_model_a_record_stands_in(server, words, logged, workspace, summary):
    Window(server, 6000, [bash(f"echo step{n}; seq 200") for n in range(20)], summary)
    finish(*words(6000))
    text = logged("history/summary")[0]["text"]
    assert "partial record" in text and "keep the API stable" in text and "echo step" in text
    assert not (workspace / "ran").exists()


def test_an_outage_costs_no_context(server, words, logged):
    Window(server, 6000, [printing(900) for _ in range(14)], failure(402))
    assert dshconf.run("go", *words(6000)).cause == "quota"
    assert not logged("history/summary")


def test_results_that_alone_exceed_the_window_are_shortened(server, words):
    window = Window(server, 8000, [Reply(calls=printing(15_000, "界").calls * 3)])
    finish(*words(8000))
    assert not window.refused and ["界" * 100 in text for text in server.results] == [True] * 3


def test_a_task_that_cannot_fit_fails_clearly_and_the_session_goes_on(server, words):
    Window(server, 6000, [])
    result = dshconf.run("word " * 10_000, *words(6000))
    assert result.cause == "overflow" and "cannot be made to fit" in result.error
    finish(f"resume={result.session}", task="never mind")


def test_the_command_takes_a_focus_and_the_gauge_survives_a_resume(server, words):
    async def main():
        async with dshconf.agent_for(*words(50_000)) as agent:
            commands, gauge = agent.ctx.need(Commands), agent.ctx.need(Gauge)
            assert "nothing to compact" in await commands.run("/compact")
            await agent.run("go")
            full = gauge.fraction
            assert gauge.tokens == len(server.requests[-1].body) // 3 + 30 and gauge.room == 49_000
            assert "summary replaced 4 messages" in await commands.run("/compact the {{ schema }}")
            assert gauge.fraction < full / 2
            session = agent.log.id
        async with dshconf.agent_for(f"resume={session}") as agent:
            assert agent.ctx.need(Gauge).tokens == gauge.tokens

    Window(server, 50_000, [printing(9000)])
    asyncio.run(main())
    assert "above all: the {{ schema }}" in server.requests[-1].json["messages"][-1]["content"]


def test_600_steps_in_a_small_window_stay_valid_and_replay_identically(server, words, workspace, logged, cli):
    """The server refuses a request that parts a call from its result; most steps here make several calls."""
    chance = random.Random(5)
    (workspace / "AGENTS.md").write_text("Use tabs.")
    for name, lines in enumerate([1, 3, 5, 10, 20, 40, 300]):
        (workspace / str(name)).write_text("some line of text here\n" * lines)

    def step():
        views = [{"command": "view", "path": str(chance.randrange(7))} for _ in range(chance.randint(1, 3))]
        return Reply(calls=[("str_replace_editor", view) for view in views], reasoning="hm " * chance.randrange(60))

    window = Window(server, 32_000, (step() for _ in range(599)))
    more = ["+bundle=[instructions]", "prompt=standard"]
    result = finish(*words(32_000, reserve=8000), *more)
    assert (result.steps, window.refused) == (600, 0) and not logged("model/failure")
    assert len(logged("history/summary")) > 10 and len(logged("history/prune")) > 10
    sent = [request.body for request in server.requests if b"which you now write" not in request.body]
    assert all(body.count(b"Use tabs.") == 1 and b"keep the API stable" in body for body in sent)
    assert json.loads(cli("replay", result.session, "output=json").stdout)["identical"] == 600
    events, composer = codec.read(store.find("last")), HydraComposer()
    for number in chance.sample(range(1, 601), 10):
        assert request_at(events, number, composer) == sent[number - 1]
