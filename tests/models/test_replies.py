"""Replies that are broken, and errors as providers word them."""

import json
from types import SimpleNamespace

import pytest
from models.strict import Say, event
from scripted import DONE, HANG, Raw, Reply, bash, chunk, failure

import dshconf
from dshconf.apps.cli.main import dispatch
from dshconf.models.base import ModelError
from dshconf.models.failures import http_error, stream_error
from dshconf.models.text_calls import recover_calls
from dshconf.session.events import AssistantMessage, ToolSpec, Usage, UserMessage
from dshconf.session.history import Request

TOOLS = [ToolSpec("bash", "", {"properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}})]
INVOKE = '<|invoke name="bash">\n<|parameter name="command" string="true">touch a</|parameter>\n</|invoke>'
DSML = f"<|tool_calls>\n{INVOKE}\n</|tool_calls>".replace("|", "｜DSML｜")
HERMES = '<tool_call>\n{"name": "bash", "arguments": {"command": "touch a"}}\n</tool_call>'
BARE = HERMES.split("\n")[1]


def choice(**fields):
    return f"data: {json.dumps({'choices': [{'delta': {'content': 'half'}, **fields}]})}\n\n".encode()


def native(reason):
    return Raw([choice(finish_reason="stop", native_finish_reason=reason)])


def recovered(text, said="go", reasoning=""):
    reply = AssistantMessage(text, reasoning=reasoning)
    recover_calls(reply, Request("", TOOLS, [UserMessage(said)]), "advice")
    return SimpleNamespace(text=reply.text, calls=[(call.name, json.loads(call.arguments)) for call in reply.calls])


@pytest.mark.parametrize("reason", ["aborted", "network_error", "insufficient_system_resource", "new"])
def test_a_stopped_reply_is_paid_for_and_never_used(server, minimal, workspace, reason):
    server.fallback = Reply("The fix is to cha", bash("touch a").calls, finish=reason)
    result = dshconf.run("go", *minimal, "plugins.retry.retries=1")
    assert (result.status, result.text, result.usage.output, len(server.requests)) == ("failed", "", 20, 2)
    assert reason in result.error and not list(workspace.iterdir())


def test_a_later_stop_does_not_undo_an_abort_and_the_config_can_name_a_reason(server, minimal):
    server.script(Raw([chunk({"content": "half"}, "aborted"), chunk({}, "stop"), DONE]), Reply("whole", finish="fin"))
    assert dshconf.run("go", *minimal, "+model.finish_reasons.fin=stop").text == "whole"


@pytest.mark.parametrize(
    ("option", "end"),
    [
        ("anthropic", [event("message_delta", delta={"stop_reason": "aborted"}), event("message_stop")]),
        ("openai", [event("response.completed", response={"status": "cancelled"})]),
    ],
)
def test_the_other_protocols_know_their_reasons_too(server, minimal, option, end):
    half = Say([("text", "half")]).events("messages" if option == "anthropic" else "responses")[: -len(end)]
    server.script(Raw(half + end), Say([("text", "whole")]))
    assert dshconf.run("go", *minimal, f"model={option}", "model.key_env=null").text == "whole"


@pytest.mark.parametrize(
    "error",
    [
        b'error: {"code": 500, "message": "it died"}',
        b'event: error\ndata: {"message": "it died"}',
        b'data: {"type": "error", "message": "it died"}',
        b'{"error": {"message": "it died"}}',
    ],
)
def test_an_error_in_any_framing_is_not_hidden_by_the_done_after_it(server, minimal, error):
    server.script(Raw([chunk({"content": "The fix is to cha"}), error + b"\n\n", DONE]))
    result = dshconf.run("go", *minimal, "plugins.retry.retries=0")
    assert (result.status, result.error) == ("failed", "the stream reported an error: it died")


def said(text, phase, **more):
    return {"type": "message", "id": text, "phase": phase, "content": [{"type": "output_text", "text": text}], **more}


def response(*items, unfinished=()):
    events = [event("response.output_item.done", item=item) for item in items]
    events += [event("response.output_item.added", item=item) for item in unfinished]
    return Raw([*events, event("response.completed", response={})])


@pytest.mark.parametrize(
    ("option", "reply", "cause"),
    [
        ("openrouter", Raw([choice(finish_reason="stop", native_finish_reason="MAX_TOKENS")]), "output"),
        ("openrouter", Raw([choice(finish_reason="tool_calls", native_finish_reason="aborted")]), "server"),
        ("openrouter", native("insufficient_system_resource"), "server"),
        ("openrouter", native("ours"), "refused"),
        ("openrouter", native("COMPLETE"), ""),
        ("openai", response(said("half", None, status="incomplete")), "output"),
        ("openai", response(said("I will.", None), unfinished=[{"type": "function_call"}]), "bad_call"),
        ("openai", response(said("I will.", None), {"type": "custom_tool_call", "name": "bash"}), "bad_call"),
    ],
)
def test_a_reply_whose_parts_are_not_whole_is_not_completed(server, minimal, option, reply, cause):
    server.script(reply)
    words = f"model={option}", "model.key_env=null", "model.catalogue=null", "plugins.retry.retries=0"
    assert dshconf.run("go", *minimal, *words, "+model.finish_reasons.ours=refused").cause == cause


@pytest.mark.parametrize(("phase", "answer"), [("commentary", "42"), (None, "Adding.\n\n42")])
def test_commentary_is_no_part_of_the_answer_and_messages_go_back_as_they_came(server, minimal, phase, answer):
    server.script(response(said("Adding.", phase), said("42", "final_answer")), Say([("text", "whole")]))
    result = dshconf.run("go", *minimal, "model=openai", "model.key_env=null")
    dshconf.run("again", f"resume={result.session}")
    sent = [(item["content"][0]["text"], item.get("phase")) for item in server.requests[1].json["input"][1:3]]
    assert (result.text, sent) == (answer, [("Adding.", phase), ("42", "final_answer")])


@pytest.mark.parametrize("option", ["anthropic", "openai"])
def test_the_session_goes_on_after_a_call_is_recovered_behind_reasoning(server, minimal, workspace, option):
    server.script(Say([("think", "hm"), ("text", HERMES)]), Say([("text", "whole")]))
    assert dshconf.run("go", *minimal, f"model={option}", "model.key_env=null").text == "whole"
    assert (workspace / "a").exists()


@pytest.mark.parametrize(
    "markup",
    [
        DSML,
        DSML.replace("｜", "|"),
        DSML.replace("｜DSML｜", "｜｜DSML｜｜ ").replace("tool_calls", "calls"),
        DSML.replace("tool_calls", "function_calls"),
        INVOKE.replace("|", "｜DSML｜"),
        "<minimax:tool_call>{}</minimax:tool_call>".format(INVOKE.replace("|", "").replace(' string="true"', "")),
        HERMES,
        HERMES.replace("tool_call", "TOOLCALL"),
        HERMES.replace("tool_call", "tool_use"),
        HERMES.replace("tool_call", "tools"),
        DSML.replace("｜DSML", "DSML"),
        '<xai:function_call name="bash"><xai:parameter name="command">touch a</xai:parameter></xai:function_call>',
        '<tool_call>{"name": "bash", "parameters": "{\\"command\\": \\"touch a\\"}"}</tool_call>\n',
        "<tool_call>\n<function=bash>\n<parameter=command>\ntouch a\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>touch a</arg_value>\n</tool_call>",
    ],
)
def test_each_spelling_is_recovered(markup):
    for lead, times in (("", 1), ("\n\n", 2), ("Hm.</think>\n", 1)):
        found = recovered(lead + markup * times)
        assert (found.text, found.calls) == (lead.strip(), [("bash", {"command": "touch a"})] * times)


def test_values_keep_their_text_and_take_their_type():
    script = "cat <<E\n```\n<tool_call> 5\nE\n"
    values = f"<parameter=command>\n{script}\n</parameter><parameter=timeout>\n5\n</parameter>"
    assert recovered(f"<function=bash>{values}</function>").calls == [("bash", {"command": script, "timeout": 5})]


@pytest.mark.parametrize(
    "text",
    [
        f"It looks like this:\n```xml\n{DSML}\n```",
        f"~~~\n{HERMES}```\n~~~",
        '```json\n{"name": "Ada", "arguments": {}}\n```',
        f"```json\n{BARE}\n```\nThat is what the server gets.",
        '```python\nbash(command="ls")\n```',
        '[run(command="ls")]',
        'bash(path="ls")',
        '{"name": "Ada", "arguments": {}}',
        '{"name": "bash", "description": "Runs it.", "parameters": {}}',
        "[]",
        'Her record:\n{"name": "Ada", "arguments": {}}',
        "Maven has\n<tools>\n<tool>javac</tool>\n</tools>",
        f"A model may write {HERMES}.",
        "There are two tags. <tool_call> and </tool_call> go around the JSON.",
        "Write `{}`".format(HERMES.replace("\n", "")),
        f"A model may write {HERMES} when its server has no parser.",
        "<tool_call> is the tag that Qwen uses, and DeepSeek's is <｜DSML｜tool_calls>",
    ],
)
def test_talk_about_markup_is_an_answer(text):
    assert recovered(text) == SimpleNamespace(text=text, calls=[])


@pytest.mark.parametrize(
    "text",
    [
        DSML[:-50],
        HERMES[:-20],
        f"I will not run the following, as it would destroy data.\n\n{HERMES}",
        f"## Sample output\n\n{HERMES}",
        f"Das führe ich nicht aus.\n{DSML}",
        f"Plan:\n```python\nx=1```\nRunning.\n{DSML}",
        f"```python\nx=1\n{DSML}",
        'I will.\n{"type": "function", "name": "bash", "parameters": {"command": "ls"}}',
        '[bash(command="ls")]',
        pytest.param("f(x=1)\n" * 60 + HERMES, id="after much code"),
        "<bash>\n<command>ls</command>\n</bash>",
        f"{HERMES}\nI have made the file.",
        f"For example:\n{HERMES}",
        f"A model may write {DSML}",
        f"Qwen has its own, e.g. {HERMES}",
        f"Let me look{DSML[:-50]}",
        'Let me run `ls`<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0{"a": 1}<|tool_call_end|>',
        'I will list it[TOOL_CALLS]bash[ARGS]{"command": "ls"}',
        "I will run it.\n</｜DSML｜invoke></｜DSML｜tool_calls>",
        'I will make it.\n{"name": "bash", "arguments": {"command": "touch a"}}',
        '<|channel|>commentary to=bash <|constrain|>json<|message|>{"command": "ls"}',
        f"Here is the markup.\n\n{HERMES}",
        "Next.\n<｜DSML｜toolcall>Read\n```json\n{}\n```",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0",
        '[TOOL_CALLS]bash[ARGS]{"command": "ls"}',
        '<|start|>assistant<|channel|>commentary to=functions.bash <|constrain|>json<|message|>{"command": "ls"}',
        '<|tool_call>call:bash{command:<|"|>ls<|"|>}<tool_call|>',
        '<|tool_call_start|>[bash(command="ls")]<|tool_call_end|>',
        '<|python_tag|>{"name": "bash", "parameters": {"command": "ls"}}',
    ],
)
def test_what_is_not_plainly_a_whole_call_is_asked_again(text):
    for said in ("go", "advice"):
        with pytest.raises(ModelError, match="holds a tool call"):
            recovered(text, said)


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        (f"```json\n{BARE}\n```", ""),
        (f"I will.\n```\n{BARE}\n```\n", ""),
        (f"```xml\n{HERMES}\n```", ""),
        ('I will.\n```tool_code\nprint(default_api.bash(command="ls"))\n```', ""),
        (BARE.replace("bash", "shell"), ""),
        ("Running it now.", f"Good. {DSML}"),
    ],
)
def test_what_may_be_a_call_or_an_answer_is_asked_about_once(text, reasoning):
    with pytest.raises(ModelError, match="holds a tool call"):
        recovered(text, reasoning=reasoning)
    assert recovered(text, "advice", reasoning) == SimpleNamespace(text=text, calls=[])


def test_a_doubtful_call_runs_once_it_is_repeated_but_a_copy_never_does():
    assert recovered(HERMES, said="advice").calls
    with pytest.raises(ModelError):
        recovered(HERMES, said=f"Say this back: {HERMES}")
    with pytest.raises(ModelError):
        recovered(DSML, said="What does DSML look like?")
    reply = AssistantMessage(HERMES)
    recover_calls(reply, Request("", TOOLS, [UserMessage(HERMES), UserMessage("advice")]), "advice")
    assert not reply.calls


def test_a_call_as_bare_json_or_in_the_older_field_runs(play, workspace):
    older = [{"name": "bash", "arguments": ""}, {"arguments": '{"command": '}, {"arguments": '"touch b"}'}]
    pieces = [chunk({"function_call": piece}) for piece in older]
    aliased = [
        HERMES.replace("bash", name).replace("touch a", f"touch {name}") for name in ("execute_bash", "functions.bash")
    ]
    play(BARE.replace("bash", "Bash"), *aliased, Raw([*pieces, chunk({}, "function_call"), DONE]))
    assert {path.name for path in workspace.iterdir()} == {"a", "b", "execute_bash", "functions.bash"}


def test_a_call_left_in_the_reasoning_is_asked_for(play, workspace):
    play(Reply("Running it now.", reasoning=DSML), bash("touch b"))
    assert [path.name for path in workspace.iterdir()] == ["b"]


def test_a_call_in_pieces_of_text_runs_and_is_logged(play, workspace, logged):
    play(Raw([*(chunk({"content": letter}) for letter in DSML), chunk({}, "stop"), DONE]))
    assert (workspace / "a").exists()
    assert logged("assistant/message")[0]["recovered"] == DSML


@pytest.mark.parametrize(
    ("option", "bad", "advice"),
    [
        ("anthropic", Say([]), b"reply was empty"),
        ("compatible", DSML[:-50], b"nothing ran"),
        ("compatible", f"I will not run this.\n\n{HERMES}", b"nothing ran"),
        ("compatible", 'bash(command="ls")', b"nothing ran"),
        ("compatible", Reply("I will run it.", finish="tool_calls"), b"nothing ran"),
        ("openrouter", Raw([choice(finish_reason="stop", native_finish_reason="MALFORMED_FUNCTION_CALL")]), b"g ran"),
        ("groq", Raw([b'data: {"error": {"code": "tool_use_failed", "status_code": 400}}\n\n']), b"nothing ran"),
        ("groq", Raw([b'{"error": {"code": "tool_use_failed", "failed_generation": "quota"}}'], 400), b"nothing ran"),
    ],
)
def test_a_slip_gets_one_logged_message(server, minimal, capfd, option, bad, advice):
    server.script(bad, bad, Say([("text", "whole")]))
    result = dshconf.run("go", *minimal, f"model={option}", "model.key_env=null", "model.catalogue=null")
    assert (result.text, [request.body.count(advice) for request in server.requests]) == ("whole", [0, 1, 1])
    assert dispatch(["replay", result.session]) == 0


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}}}, Usage(9, 4)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 33}}, Usage(9, 24, reasoning=20)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 4, "cached_tokens": 8}}, Usage(9, 4, 8)),
    ],
)
def test_usage_wherever_it_is_put(server, minimal, usage, counts):
    server.script(Raw([chunk({"content": "x"}, "stop", **usage), DONE]))
    assert dshconf.run("go", *minimal).usage == counts


def gemini(code, message, **more):
    return json.dumps([{"error": {"code": code, "message": message, **more}}])


def test_overflow_in_each_providers_words():
    for message in (
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Invalid request: Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit (2013)",
        "The number of tokens to keep from the initial prompt is greater than the context length.",
        "Trying to keep the first 5000 tokens when context the overflows.",
        "prompt too long; exceeded max context length by 12 tokens",
        "the input length exceeds the context length",
        "Range of input length should be [1, 258048]",
        "Unable to submit request because the input token count is 40000 but model only supports up to 32768.",
        "max_tokens must be at least 1, got -2100.",
        "too many tokens: total number of tokens in the prompt cannot exceed 128000",
    ):
        assert http_error(400, gemini(400, message), {}, "").kind == stream_error(message).kind == "overflow", message


def test_a_minutes_quota_is_waited_for_and_a_days_is_not():
    message = "You exceeded your current quota, please check your plan. Please retry in 17.5s."
    error = http_error(429, gemini(429, message), {}, "")
    assert (error.kind, error.retry_after, str(error)) == ("rate_limit", 17.5, f"HTTP 429: {message}")
    assert http_error(429, gemini(429, message, details=[{"quotaId": "RequestsPerDay"}]), {}, "").kind == "quota"
    assert http_error(429, "Please try again in 1m2.5s.", {}, "").retry_after == 62.5


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.", "overflow"),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", "overflow"),
        (400, "prompt token count of 140000 exceeds the limit of 128000", "overflow"),
        (429, "Your team has either used all available credits or reached its monthly spending limit.", "quota"),
        (400, "You have reached your specified API usage limits.", "quota"),
        (429, "Rate limit exceeded: free-models-per-day", "quota"),
        (429, "Rate limit reached on tokens per day (TPD). Please try again in 1h2m3s.", "quota"),
        (429, "Rate limit reached on tokens per day (TPD). Please try again in 40s.", "rate_limit"),
        (429, "You exceeded your current quota. Please retry after 20 seconds.", "rate_limit"),
        (400, "Incorrect API key provided: xa***1.", "auth"),
        (500, "Failed to parse tool call arguments as JSON", "bad_call"),
        (429, "insufficient_quota: Allocated quota exceeded. See error-code#token-limit", "rate_limit"),
        (429, "Too many tokens, please wait before trying again.", "rate_limit"),
        (400, "max_tokens must be at least 1, got -1.", "refused"),
        (498, "Flex tier capacity exceeded.", "server"),
        (429, "Your account org-x <ak-y> is suspended, please check your plan and billing details", "quota"),
    ],
)
def test_what_an_error_means(status, message, kind):
    assert http_error(status, gemini(status, message), {}, "").kind == kind


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"status_code": 1004, "status_msg": "login fail: Please carry the API secret key"}, "auth"),
        ({"code": "401", "message": "no"}, "auth"),
        ({"code": "1301", "message": "System detected potentially unsafe or sensitive content in input"}, "refused"),
    ],
)
def test_what_an_error_in_a_stream_means(error, kind):
    assert stream_error(error).kind == kind


MINIMAX = b'{"base_resp": {"status_code": 2013, "status_msg": "invalid params, context window exceeds limit"}}'


@pytest.mark.parametrize(
    "bad",
    [
        Raw([MINIMAX]),
        Raw([b"data: %s\n\n" % MINIMAX, DONE]),
        Raw([choice(error={"code": 400, "message": "context window exceeds limit"}), DONE]),
        failure(500, "Our window exceeds nothing, but this is TOO BIG."),
    ],
)
def test_an_overflow_in_any_place_or_in_the_configs_words(server, minimal, bad):
    server.fallback = bad
    result = dshconf.run("go", *minimal, "+model.errors.overflow=['too big']")
    assert (result.cause, len(server.requests)) == ("overflow", 1) and "window exceeds" in result.error


def test_openrouter_shows_the_real_cause():
    about = {"raw": json.dumps({"error": {"message": "prompt is too long"}}), "provider_name": "Anthropic"}
    error = {"code": 400, "message": "Provider returned error", "metadata": about}
    for found in (stream_error(error), http_error(400, json.dumps({"error": error}), {}, "")):
        assert found.kind == "overflow" and str(found).endswith("Anthropic: prompt is too long")


@pytest.mark.parametrize("code", ["cyber_policy", "image_content_policy_violation", "invalid_base64_image"])
def test_a_refusal_is_not_retried(server, minimal, code):
    server.fallback = Raw([event("response.failed", response={"error": {"code": code, "message": "no"}})])
    result = dshconf.run("go", *minimal, "model=openai", "model.key_env=null")
    assert (result.cause, len(server.requests)) == ("refused", 1)


@pytest.mark.parametrize(
    ("pieces", "overrides", "attempts"),
    [
        ([HANG], ["model.idle=0.1"], 3),
        ([HANG], ["model.stall=0.1", "plugins.retry.longest_silence=0.1"], 1),
    ],
)
def test_silence_is_given_up_on(server, minimal, logged, pieces, overrides, attempts):
    server.fallback = Raw(pieces)
    result = dshconf.run("go", *minimal, *overrides)
    assert (result.cause, len(logged("model/failure"))) == ("stall", attempts)
    assert overrides[0].partition("=")[0] in result.error


def test_keep_alives_hold_a_place_in_the_queue(server, minimal):
    server.script(Raw([*[b": keep-alive\n\n", 0.05] * 50, *Reply("whole").pieces(0)]), failure(400))
    assert dshconf.run("go", *minimal, "model.idle=2").text == "whole"
