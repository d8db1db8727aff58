"""Every provider option, against a strict mock of its protocol."""

import asyncio
import json
import random

import attrs
import msgspec
import pytest
from models.strict import CHECKS, Say, event, seal
from scripted import DONE, Raw, chunk, failure

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.kernel import Context
from dshconf.models.prices import Prices
from dshconf.models.sse import EventSplitter
from dshconf.session.events import AssistantMessage, Image, ToolResult, ToolSpec, Usage, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError

OPTIONS = ["deepseek", "deepseek-anthropic", "anthropic", "openai", "openrouter", "vllm"]
PNG = Image("image/png", "aGk=")
TEXTS = ["a", " \n", "修复 \u2028 🙂", '"}]\\', "data: [DONE]\n\n", "two words"]
FINE = Say([("text", "fine")])


@pytest.fixture(autouse=True)
def keys(server, monkeypatch):
    for provider in ("DEEPSEEK", "ANTHROPIC", "OPENAI", "OPENROUTER"):
        monkeypatch.setenv(f"{provider}_API_KEY", f"key-of-{provider.lower()}")


def touch(name):
    return ("call", f"id_{name}", "bash", json.dumps({"command": f"touch {name}"}))


def unmounted(option, *overrides):
    composer = HydraComposer()
    words = ["profile=minimal", f"model={option}", "model.base_url=http://127.0.0.1:9/v1", *overrides]
    return composer.build(composer.compose(words), "model")


def protocol(model):
    return model.PATH.rpartition("/")[2]


def assembled(model, say, request, sizes=lambda: 1 << 20):
    stream, splitter, assembler = b"".join(say.events(protocol(model))), EventSplitter(), model.assembler(request)
    while stream:
        size = sizes()
        for data in splitter.feed(stream[:size]):
            assembler.feed(data)
        stream = stream[size:]
    assert assembler.done
    return msgspec.structs.replace(assembler.reply(), origin=model.origin)


def extends(later, earlier):
    mark = b',"cache_control":{"type":"ephemeral"}'
    return later.replace(mark, b"").startswith(earlier.replace(mark, b"").rstrip(b"]}"))


@pytest.mark.parametrize(
    ("option", "path", "key", "cost"),
    [
        ("deepseek-anthropic", "/v1/messages", {"x-api-key": "key-of-deepseek"}, 40 * 0.3 + 60 * 0.006 + 10 * 1.2),
        ("anthropic", "/v1/messages", {"x-api-key": "key-of-anthropic"}, 10 * 4 + 60 * 0.2 + 30 * 5 + 10 * 20),
        ("openai", "/v1/responses", {"authorization": "Bearer key-of-openai"}, 10 * 8 + 60 * 0.4 + 30 * 10 + 10 * 40),
        ("vllm", "/v1/chat/completions", {}, None),
    ],
)
def test_a_turn_with_tools(server, minimal, workspace, logged, long_linger, option, path, key, cost):
    server.script(Say([("think", "plan"), ("text", "Both."), touch("a"), touch("b")]), Say([touch("c")]), FINE)
    result = dshconf.run("go", *minimal, f"model={option}", "model.window_query=null")
    assert (result.text, result.error, result.usage) == ("fine", "", Usage(300, 30, 180, 90))
    assert result.cost == (cost and pytest.approx(3 * cost / 1e6))
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b", "c"]
    first, second, third = server.requests
    assert (third.path, server.connections) == (path, 1)
    assert {name: value for name, value in third.headers.items() if "key-of" in value} == key
    assert extends(second.body, first.body) and extends(third.body, second.body)
    assert b'"plan"' in third.body
    assert logged("assistant/message")[0]["served"] == "served-model"


def test_a_session_changes_provider(server, minimal):
    for turn, option in enumerate(["deepseek", "anthropic", "openai", "deepseek-anthropic", "anthropic"]):
        server.script(Say([("think", f"thought {turn}"), touch("same")]), FINE)
        result = dshconf.run("go", *minimal, f"model={option}", *["resume=last"] * bool(turn))
        assert (result.text, result.error) == ("fine", "")
    last = server.requests[-1]
    assert last.body.count(b'"tool_result"') == 5
    assert [turn for turn in range(5) if b"thought %d" % turn in last.body] == [1, 4]
    assert last.headers["x-api-key"] == "key-of-anthropic"


def test_anthropic_gets_its_blocks_back_in_order_and_its_breakpoints(server, minimal):
    blocks = [("think", ""), ("text", "One."), touch("a"), ("secret", "xyz"), ("think", "more"), touch("b")]
    server.script(Say(blocks), Say([touch("c")]), FINE)
    assert dshconf.run("go", *minimal, "model=anthropic").text == "fine"
    request = server.requests[-1]
    messages = request.json["messages"]
    assert messages[1]["content"] == [
        {"type": "thinking", "thinking": "", "signature": seal("")},
        {"type": "text", "text": "One."},
        {"type": "tool_use", "id": "id_a", "name": "bash", "input": {"command": "touch a"}},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "thinking", "thinking": "more", "signature": seal("more")},
        {"type": "tool_use", "id": "id_b", "name": "bash", "input": {"command": "touch b"}},
    ]
    marked = [block.get("tool_use_id") for m in messages for block in m["content"] if "cache_control" in block]
    assert marked == ["id_b", "id_c"]
    assert "cache_control" in request.json["system"][0]
    assert request.headers["anthropic-version"] == "2023-06-01"


def test_openai_gets_its_items_back_in_order(server, minimal):
    server.script(Say([("secret", ""), ("text", "One."), ("think", "more"), touch("a")]), FINE)
    assert dshconf.run("go", *minimal, "model=openai").text == "fine"
    first, second = (request.json for request in server.requests)
    assert [item.get("id") for item in second["input"]] == [None, "item_0", "item_1", "item_2", "item_3", None]
    assert second["input"][2]["phase"] == "commentary"
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


def test_openrouter_gets_whole_reasoning_back_and_its_cost_counts(server, minimal):
    pieces = [{"text": "he", "signature": ""}, {"text": "llo"}, {"signature": "s"}]
    details = [{"type": "reasoning.text", "index": 0, **piece} for piece in pieces]
    details.append({"type": "reasoning.encrypted", "index": 1, "data": "x"})
    signed = {"id": "a", "function": {"name": "bash", "arguments": touch("a")[3]}, "extra_content": {"google": "g"}}
    deltas = [*({"reasoning_details": [detail]} for detail in details), {"tool_calls": [signed]}]
    server.script(Raw([*map(chunk, deltas), chunk({}, "stop", usage={"cost": 0.25}), DONE]), FINE)
    assert dshconf.run("go", *minimal, "model=openrouter", "model.catalogue=null", "limits.cost=1").cost == 0.25
    reply = server.requests[-1].json["messages"][2]
    assert reply["reasoning_details"] == [details[0] | {"text": "hello", "signature": "s"}, details[3]]
    assert reply["tool_calls"][0]["extra_content"] == {"google": "g"}


@pytest.mark.parametrize("option", ["anthropic", "openai"])
def test_a_call_cut_by_the_output_limit_never_runs(server, minimal, workspace, option):
    server.script(Say([touch("a"), ("call", "x", "bash", '{"command": "touch b')], cut=True), FINE)
    assert dshconf.run("go", *minimal, f"model={option}").text == "fine"
    assert not list(workspace.iterdir())
    assert b"cut off" in server.requests[-1].body


@pytest.mark.parametrize(
    ("option", "bad", "kind", "status"),
    [
        ("anthropic", failure(529), "server", "completed"),
        ("anthropic", Raw([event("error", error={"type": "overloaded_error"})]), "server", "completed"),
        ("anthropic", Raw(FINE.events("messages")[:-2]), "transport", "completed"),
        ("anthropic", Raw(FINE.events("messages")[2:]), "server", "completed"),
        ("anthropic", Raw([event("ping"), 0.05] * 600), "stall", "completed"),
        ("anthropic", Raw([event("error", error={"type": "invalid_request_error"})]), "refused", "failed"),
        ("anthropic", Raw([event("message_delta", delta={"stop_reason": "refusal"})]), "refused", "failed"),
        ("anthropic", failure(400, "prompt is too long: 5 tokens > 4 maximum"), "overflow", "failed"),
        ("openai", Raw(FINE.events("responses")[:-1]), "transport", "completed"),
        ("openai", Raw([event("error", code="rate_limit_exceeded", message="wait")]), "rate_limit", "completed"),
        ("openai", Raw([event("response.failed", response={"error": {"code": "x"}})]), "server", "completed"),
        ("openai", Raw([event("error", error={"code": "context_length_exceeded"})]), "overflow", "failed"),
        ("openai", Raw([event("error", error={"code": "insufficient_quota"})]), "quota", "failed"),
        ("vllm", Raw([b'data: {"object": "error", "message": "no", "code": 400}\n\n', DONE]), "refused", "failed"),
    ],
)
def test_failures(server, minimal, logged, option, bad, kind, status):
    server.script(bad)
    server.fallback = FINE  # on a loaded machine, it may stall too
    impatient = ["model.stall=0.5", "plugins.retry.stall_retries=9"] * (kind == "stall")
    assert dshconf.run("go", *minimal, f"model={option}", *impatient).status == status
    kinds = [failed["kind"] for failed in logged("model/failure")]
    assert kinds == [kind] or set(kinds) == {kind} == {"stall"}


def test_an_empty_reply_is_paid_for(server, minimal):
    server.script(Say([("think", "for long")]), FINE)
    assert dshconf.run("go", *minimal, "model=anthropic").usage.output == 20


def test_a_long_request_has_its_own_prices():
    model = unmounted("vllm", "+model.prices.m={input:1,output:2,above:{10:{input:3,output:4}}}")
    assert isinstance(prices := model.prices["m"], Prices)
    assert [prices.cost(Usage(tokens, 1)) * 1e6 for tokens in (10, 11)] == pytest.approx([12, 37])


@pytest.mark.parametrize("option", ["deepseek", "deepseek-anthropic", "anthropic", "openai"])
def test_images_reach_only_a_model_that_reads_them(option):
    seeing = unmounted(option)
    blind = unmounted(option, "model.name=deepseek-v4-pro" if "deepseek" in option else "model.images=false")
    reply = assembled(seeing, Say([touch("a"), touch("b")]), Request("", [], []))
    results = [ToolResult("id_a", "shot", images=[PNG]), ToolResult("id_b", "", images=[Image("image/bmp", "Qk0=")])]
    request = Request("", [], [UserMessage("", images=[PNG]), reply, *results])
    for model, shown in ((seeing, 2), (blind, 0)):
        body = model.encode(request)
        CHECKS[protocol(model)](json.loads(body))
        assert (body.count(b"aGk="), body.count(b"left out"), b"Qk0=" in body) == (shown, 3 - shown, False)


def random_reply(rng):
    def call():
        arguments = rng.choice([json.dumps({"x": rng.choice(TEXTS)}, ensure_ascii=False), "{}", '{"cut', "[1]"])
        call_id = rng.choice(["call_0", f"id{rng.random()}", "functions.bash:0"])
        return "call", call_id, rng.choice(["bash", "no such.tool"]), arguments

    def split(text):
        cuts = sorted(rng.randint(0, len(text)) for _ in range(3))
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    kinds = rng.choices(["text", "think", "secret", "call"], k=rng.randint(1, 6))
    return Say([call() if kind == "call" else (kind, rng.choice(TEXTS)) for kind in kinds], rng.random() < 0.2, split)


@pytest.mark.parametrize("option", ["deepseek", "anthropic", "openai"])
def test_a_reply_does_not_depend_on_how_it_is_split(option):
    model = unmounted(option)
    for seed in range(100):
        rng = random.Random(seed)
        say = random_reply(rng)
        reply = assembled(model, say, Request("", [], []), lambda rng=rng: rng.randint(1, 200))
        between = "\n\n" if option == "openai" else ""  # there each text is a message of its own
        assert reply.text == between.join(block[1] for block in say.blocks if block[0] == "text"), seed
        assert reply.reasoning == "".join(block[1] for block in say.blocks if block[0] == "think"), seed
        assert [(c.name, c.arguments) for c in reply.calls] == [b[2:] for b in say.blocks if b[0] == "call"], seed
        assert len({call.id for call in reply.calls}) == len(reply.calls), seed
        assert (reply.finish, reply.usage) == ("length" if say.cut else "stop", Usage(100, 10, 60, 30)), seed


def test_a_history_by_any_providers_is_valid_for_every_other():
    models = [unmounted(option) for option in OPTIONS]
    tools = [ToolSpec("bash", "Run.", {"type": "object"})]
    for seed in range(40):
        rng = random.Random(seed)
        messages, before = [], dict.fromkeys(models, b"")
        for _ in range(8):
            answered = bool(messages) and isinstance(messages[-1], ToolResult)
            for _ in range(rng.randint(0 if answered else 1, 2)):
                messages.append(UserMessage(rng.choice(["", *TEXTS]), images=[PNG] * rng.randint(0, 1)))
            request = Request("system", tools, messages[:])
            for model in models:
                body = model.encode(request)
                is_merged = getattr(model, "alternate_roles", False) is True  # a message may join the one before
                assert is_merged or extends(body, before[model]), (seed, model.origin)
                assert body == attrs.evolve(model).encode(request), (seed, model.origin)
                before[model] = body
                sent = json.loads(body)
                CHECKS[protocol(model)](sent)
            writer, say = rng.choice(models), random_reply(rng)
            if protocol(writer) != "completions":  # these providers keep to their own alphabet
                say.blocks = [(b[0], b[1].replace(".", "").replace(":", ""), *b[2:]) for b in say.blocks]
            if writer.name.startswith("deepseek"):
                say.blocks.insert(0, ("think", "first"))
            reply = assembled(writer, say, request)
            if rng.random() < 0.15:
                reply = AssistantMessage("half a repl", finish="interrupted")
            if reply.text or reply.calls:
                messages.append(reply)
            for call in reply.calls:
                messages.append(ToolResult(call.id, rng.choice(TEXTS), rng.random() < 0.3, [PNG] * rng.randint(0, 1)))


def test_the_headers_hold_the_key_only_once_it_is_checked(monkeypatch):
    model = unmounted("anthropic")
    asyncio.run(Context().mount({"log": Log(), "model": model}))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not\u00a0a-key")
    with pytest.raises(ConfigError):
        model.check()
    assert "x-api-key" not in model.request_headers()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-good-key")
    model.check()
    assert (model.request_headers()["x-api-key"], model.url("/models").path) == ("a-good-key", "/v1/models")
