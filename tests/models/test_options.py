"""The provider options: their quirks, prices, windows and lists of models."""

import asyncio
import json
import subprocess
import sys
from unittest.mock import ANY

import pytest
from models.strict import CHECKS
from models.test_protocols import PNG, unmounted
from scripted import DONE, Raw, Reply, bash, chunk

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.kernel import Context
from dshconf.models.listing import known_models, offered_models
from dshconf.models.prices import ModelInfo, Prices
from dshconf.models.window import TruncationCheck
from dshconf.session.events import AssistantMessage, Call, ToolResult, ToolSpec, UserMessage
from dshconf.session.history import Request
from dshconf.session.log import Log
from dshconf.transcript.facts import session_facts
from dshconf.transcript.view import Transcript

KEYS = {"gemini": "GEMINI", "xai": "XAI", "mistral": "MISTRAL", "groq": "GROQ", "kimi": "MOONSHOT", "glm": "ZAI"}
HISTORY = [
    UserMessage("the date"),
    UserMessage("the task"),
    AssistantMessage(calls=[Call("call_1", "bash", "{}"), Call("call_2", "bash", "{}")]),
    ToolResult("call_1", "one", images=[PNG]),
    ToolResult("call_2", "two"),
    UserMessage("also this"),
    AssistantMessage(calls=[Call("call_3", "bash", "{}")]),
    ToolResult("call_3", "three", images=[PNG]),
]


def sent(model, length=None):
    body = json.loads(model.encode(Request("system", [], HISTORY[:length])))
    CHECKS["completions"](body)
    return body["messages"]


EMBEDDER = {"id": "e", "type": "embeddings", "loaded_context_length": 512}


@pytest.mark.parametrize("option", [*KEYS, "qwen"])
def test_a_hosted_option_runs_a_call_with_its_own_key(server, minimal, monkeypatch, option):
    monkeypatch.setenv(f"{KEYS.get(option, 'DASHSCOPE')}_API_KEY", f"key-of-{option}")
    server.script(bash("echo hi"), "done")
    result = dshconf.run("go", *minimal, f"model={option}")
    assert (result.text, server.results, bool(result.cost)) == ("done", ["hi"], option != "qwen")
    assert server.requests[0].headers["authorization"] == f"Bearer key-of-{option}"


@pytest.mark.parametrize("option", ["mistral", "llamacpp", "lmstudio", "compatible"])
@pytest.mark.parametrize("images", ["true", "false"])
def test_roles_alternate_as_mistrals_templates_count_them(option, images):
    model = unmounted(option, f"model.images={images}")
    for length in (2, 5, 6, 8):
        messages = sent(model, length)
        counted = [m["role"] for m in messages[1:] if m["role"] != "tool" and "tool_calls" not in m]
        assert counted == ["user", "assistant"] * (len(counted) // 2) + ["user"]
        assert messages[1]["content"] == "the date\n\nthe task"
    assert "also this" in str(messages)


def test_mistral_gets_its_ids_and_its_thinking_back(server, minimal):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    parts = [thinking, {"type": "text", "text": "So."}]
    server.script(Raw([chunk({"content": parts}), *bash("true").pieces(0)]), "done")
    assert dshconf.run("go", *minimal, "model=mistral", "model.key_env=null").text == "done"
    reply = server.requests[-1].json["messages"][2]
    assert reply["content"] == parts and "stream_options" not in server.requests[-1].json
    assert len(call_id := reply["tool_calls"][0]["id"]) == 9 and call_id.isalnum()


def test_gemini_takes_the_calls_of_another_model():
    first, second = sent(unmounted("gemini"))[3]["tool_calls"]
    assert first["extra_content"]["google"]["thought_signature"] and "extra_content" not in second


def test_only_claude_gets_breakpoints_on_openrouter():
    claude = unmounted("openrouter", "model.name=anthropic/claude-sonnet-5.5")
    marks = [[at for at, m in enumerate(sent(claude, length)) if "cache_control" in str(m)] for length in (2, 6, 8)]
    assert marks == [[0, 2], [0, 2, 6], [0, 6, 8]]
    assert "cache_control" not in str(sent(unmounted("openrouter")))


def test_our_prices_and_windows_agree_with_the_catalogue():
    options = [name for name in HydraComposer().options("model") if name not in ("replay", "scripted")]
    listed = [(model, name) for model in map(unmounted, options) for name in model.prices]
    assert len(listed) > 7
    for model, name in listed:
        assert model.prices[name] == model.known.find(name).prices, name
        assert model.context_window <= model.known.find(model.name).context_window


def test_the_window_and_the_prices_follow_the_name_unless_they_are_given():
    haiku = ["anthropic", "model.name=claude-haiku-4-5"]
    assert (unmounted(*haiku).context_window, unmounted(*haiku).priced) == (200_000, True)
    assert unmounted(*haiku, "model.context_window=500000").context_window == 500_000
    assert not unmounted("anthropic", "model.name=unheard-of").priced
    assert unmounted("compatible", "model.base_url=https://api.x.ai/v1", "model.name=grok-4.7").priced


def test_the_catalogue_is_not_loaded_for_a_model_that_the_config_knows(server, minimal):
    server.script("done")
    code = "import sys, dshconf; print(dshconf.run('go', *sys.argv[1:]).cost > 0, 'genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, *minimal], text=True).split() == ["True", "False"]


def test_a_total_says_what_it_leaves_out(server, minimal):
    server.script(bash("true"), Raw([chunk({"content": "no usage"}, "stop"), DONE]))
    events = []
    result = dshconf.run("go", *minimal, on_event=events.append)
    assert (result.cost > 0, result.unpriced) == (True, 1)
    replies = [event for event in events if isinstance(event, AssistantMessage)]
    assert session_facts(Transcript.of(replies))["Cost"].endswith("+ 1 unpriced request")


def test_models_are_listed_offline_and_by_the_provider(server):
    model = unmounted("anthropic", f"model.base_url={server.url}", "model.key_env=null")
    known = known_models(model)
    haiku = ModelInfo("claude-haiku-4-5", 200_000, Prices(1, 5, 0.1, 1.25))
    assert known[0].name == model.name and haiku in known
    server.pages["/v1/models?limit=1000"] = {"data": [{"id": haiku.name}, {"id": "new", "max_input_tokens": 7}]}

    async def offered():
        await Context().mount({"log": Log(), "model": model})
        return await offered_models(model)

    assert asyncio.run(offered()) == [haiku, ModelInfo("new", 7)]


@pytest.mark.parametrize(
    ("option", "path", "page"),
    [
        ("ollama", "/api/ps", {"models": [{"name": "x"}, {"name": "qwen3-coder:latest", "context_length": 4096}]}),
        ("llamacpp", "/props", {"default_generation_settings": {"n_ctx": 4096}}),
        ("vllm", "/v1/models", {"data": [{"id": "m", "max_model_len": 4096}]}),
        ("lmstudio", "/api/v0/models", {"data": [{"id": "a"}, {"id": "b", "loaded_context_length": 4096}, EMBEDDER]}),
    ],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_a_local_server_is_asked_for_its_window(server, minimal, logged, option, path, page, is_named):
    for window in (32768 if is_named else 128000, 4096):
        server.script("done")
        dshconf.run("go", *minimal, f"model={option if is_named else 'compatible'}")
        assert logged("assistant/message")[0]["window"] == window
        server.pages[path] = page


@pytest.mark.parametrize(
    ("words", "sent"),
    [
        ("anthropic claude-haiku-4-5-20251001", {"max_tokens": 64000, "thinking": None, "output_config": None}),
        ("anthropic claude-opus-4-1 model.params.thinking.type=disabled", {"max_tokens": 32000, "thinking": ANY}),
        ("anthropic claude-sonnet-4-6", {"max_tokens": 128000, "output_config": {"effort": "high"}}),
        ("openai gpt-4o-mini", {"max_output_tokens": 16384, "reasoning": None, "include": None}),
        ("openai gpt-4.1 model.max_tokens=99", {"max_output_tokens": 99}),
    ],
)
def test_a_request_asks_for_no_more_than_its_model_takes(server, minimal, words, sent):
    option, name, *more = words.split()
    dshconf.run("go", *minimal, f"model={option}", f"model.name={name}", "model.key_env=null", *more)
    body = server.requests[0].json
    assert {key: body.get(key) for key in sent} == sent and all(key in body for key in sent if sent[key] is ANY)


def test_a_template_without_tools_is_no_truncation():
    request = Request("", [ToolSpec("bash", "word " * 900, {})], [UserMessage("word " * 50)])
    assert not TruncationCheck().is_truncated(request, 60, 1000)
    assert all(TruncationCheck().is_truncated(request, *case) for case in ((40, 1000), (1000, 1000), (450, 900)))


def test_ollama_loads_the_model_first_and_is_caught_dropping_messages(server, minimal):
    def load(_):
        server.pages["/api/ps"] = {"models": [{"name": "qwen3-coder:latest", "context_length": 4096}]}
        return Raw([b"{}"])

    def read(tokens, reply):
        return Reply(reply.text, reply.calls, usage={"prompt_tokens": tokens, "completion_tokens": 10})

    server.pages["/api/ps"] = {"models": []}
    server.script(load, read(1000, bash("seq 900")), read(3500, bash("seq 900")), read(3600, Reply("half blind")))
    result = dshconf.run("go", *minimal, "model=ollama")
    assert (server.requests[0].path, result.cause, result.steps) == ("/api/generate", "overflow", 3)
    assert "4,096 tokens" in result.error and "OLLAMA_CONTEXT_LENGTH" in result.error
