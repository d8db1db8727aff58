"""The parsers that fuzz.py tries, each with valid inputs. None of them starts a program or opens a connection."""

import asyncio
import contextlib
import functools
import json
import typing
from collections.abc import Callable
from pathlib import Path

from starlette.requests import Request as WebRequest

from dshconf.apps.web import routes
from dshconf.compose import yaml_text
from dshconf.compose.composer import HydraComposer
from dshconf.experiments import results, scan
from dshconf.experiments.mining.store import OUTCOMES, read_outcomes
from dshconf.experiments.sweep import attempts
from dshconf.experiments.tags.store import read_tag
from dshconf.experiments.tasks import evidence, faults, verifier
from dshconf.experiments.tasks.readers.polyglot import Polyglot
from dshconf.experiments.tasks.readers.swebench import SweBench
from dshconf.experiments.tasks.readers.table import Table
from dshconf.experiments.tasks.settings import read_settings
from dshconf.experiments.tasks.task import NamedTests, Task
from dshconf.experiments.tune.journal import Journal
from dshconf.experiments.tune.proposer import Proposer
from dshconf.models import failures, listing, text_calls
from dshconf.plugins.briefing import custom_commands, front_matter, imports
from dshconf.plugins.checkpoints.shell import simple_commands
from dshconf.plugins.code_mode import script
from dshconf.plugins.git import config_file
from dshconf.plugins.goals import plugin as goals
from dshconf.plugins.hooks import conditions, convention, handlers
from dshconf.plugins.mcp.servers import read_servers
from dshconf.plugins.schedule import times
from dshconf.session.events import AssistantMessage, Call, ToolSpec, UserMessage
from dshconf.session.history import Request
from dshconf.toolbox import ToolError
from dshconf.tools import exec_shell, screen
from dshconf.tools.terminal.screen import Screen
from dshconf.util.errors import Failure
from dshconf.util.json_schema import AnswerSchema
from dshconf.util.text import sendable


class Parser(typing.NamedTuple):
    parse: Callable[[bytes], object]
    seeds: tuple[str, ...]
    refusals: tuple[type[Exception], ...]  # those that its callers turn into a message
    file: str
    read: Callable[[typing.Any], object]  # given what `parse` makes of the bytes


PARSERS = {}
LOOP = asyncio.new_event_loop()


def parser(name, parse, *seeds, file="", raw=False, refusals=()):
    """`parse` gets text, or with `raw` the bytes, or the path of a `file` that holds them."""

    def given(data):
        if not file:
            return parse(data if raw else sendable(data.decode(errors="replace")))
        (path := Path(file).absolute()).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return parse(path)

    texts = tuple(seed if isinstance(seed, str) else json.dumps(seed, separators=(",", ":")) + "\n" for seed in seeds)
    PARSERS[name] = Parser(given, texts, (Failure, ToolError, *refusals), file, parse)


@functools.cache
def row(key):
    composer = HydraComposer()
    return composer.build(composer.compose(["--no-home-patch", "profile=standard", "+tools=[terminal]"]), key)


def loaded(reader, suite):
    return [entry.load() for entry in reader.read(suite, lambda *_: False)]


def report(kind, data):
    output = data.decode(errors="replace")
    found = evidence.outcomes(kind, output, {"r.xml": data, "r.json": data})
    return evidence.shortfall(NamedTests(command="x", evidence=kind, must_pass=("a.py::b",)), found, 0, output)


def exercise(config):
    for name in ("a.py", "a_test.py", ".meta/example.py"):
        (config.parents[1] / name).touch()
    return loaded(Polyglot(instruction="x", languages={"python": {"command": "x", "evidence": "exit"}}), Path.cwd())


def calls_in(text):
    tools = [ToolSpec("bash", "", {"properties": {"command": {"type": "string"}, "timeout": {"type": "number"}}})]
    text_calls.recover_calls(AssistantMessage(text=text), Request("", tools, [UserMessage("go")]), "again")


def provider_error(text):
    failures.http_error(429, text[: 64 << 10], {"retry-after": text[:100]}, "url")
    failures.not_a_stream(text[: 64 << 10], "url")


def repaired(text):
    tools = {tool.name or key: tool for key in ("bash", "editor", "terminal") if (tool := row(f"tools.{key}"))}
    for name in tools:
        row("plugins.repair").repair(Call("id", name, text), tools)


def keys(text):
    row("tools.terminal")._strokes(text[:100], True, text.split(" "))


def channel(data):
    async def read():
        (stream := asyncio.StreamReader()).feed_data(b"%d\n%s%s" % (len(data), data, data))
        stream.feed_eof()
        while await script.next_request(stream):
            pass

    with contextlib.suppress(script.Stopped):
        LOOP.run_until_complete(read())


@functools.cache
def endpoints():
    """Each action's reading of its request, with a handler that does nothing."""

    def endpoint(real):
        async def handler(manager, given):
            return {}

        handler.__annotations__ = typing.get_type_hints(real)
        return routes._route(None, "POST", "/", handler).endpoint

    return [*map(endpoint, routes._ACTIONS.values())]


def web_request(data):
    async def receive():
        return {"type": "http.request", "body": data}

    scope = {"type": "http", "headers": [], "query_string": b"", "path_params": {}}
    return {LOOP.run_until_complete(endpoint(WebRequest(scope, receive))).body for endpoint in endpoints()}


def command(text):
    conditions._runs(text, "git push *"), simple_commands(text), row("tools.bash").pipe_safe.covers(text)
    exec_shell.in_place(text)


def schema(text):
    AnswerSchema(text).problem('{"a": ["x", 1.5, {}]}')


parser(
    "task.toml",
    lambda path: read_settings(path).environment.megabytes,
    """version = "1.0"
[metadata]\ntags = ["a"]
[agent]\ntimeout_sec = 60.0\n[verifier]\nreward_range = [0, 1]\nenv = {A = "${B:-c}"}
[environment]\nmemory = "2G"\ncpus = 1
[tests]\ncommand = "pytest"\nmust_pass = ["a"]\noutput = "ok$"\n""",
    file="task.toml",
)
parser(
    "tasks.toml",
    lambda path: loaded(Table(), path),
    '[one]\ninstruction = "Do it"\ntest = """\ntrue"""\nfiles = {"a/b" = "c"}\n',
    file="tasks.toml",
)
INSTANCE = {
    "instance_id": "a-1",
    "repo": "django/django",
    "base_commit": "a" * 40,
    "problem_statement": "It fails",
    "test_patch": "+++ b/tests/a/test_b.py\n",
    "FAIL_TO_PASS": '["test_a (b.C.test_a)"]',
    "PASS_TO_PASS": ["d"],
}
parser(
    "swebench",
    lambda path: loaded(SweBench(instruction="{{ repo }}", image="i", pytest="p", django="d"), path),
    INSTANCE,
    [INSTANCE],
    file="suite.jsonl",
)
parser(
    "polyglot",
    exercise,
    {"files": {"solution": ["a.py"], "test": ["a_test.py"], "example": [".meta/example.py"]}},
    file="python/exercises/practice/a/.meta/config.json",
)
parser("reward.txt", verifier._number, "0.5\n")
parser("reward.json", verifier._numbers, {"reward": 1, "style": 0.5, "ok": True})
for kind, seed in {
    "junit": '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE s [<!ENTITY e "x">]>'
    '<s><testcase classname="a.b" name="c[1 2]">'
    '<failure>&e;</failure></testcase><testcase name="d"/></s>',
    "jest": {"testResults": [{"assertionResults": [{"fullName": "a b", "status": "passed"}]}]},
    "go": "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\n",
    "cargo": "running 2 tests\ntest a::b ... ok\ntest c - should panic ... FAILED\n",
    "unittest": "test_a (b.C.test_a)\nSummary ... ok\ntest_b (b.C) ... skipped 'why'\nFAIL: test_c (b.C)\nIt is\n",
    "sympy": "test_a ok\ntest_b text F      [FAIL]\n",
}.items():
    parser(kind, functools.partial(report, kind), seed, raw=True)
parser(
    "verifier-output",
    lambda text: faults.find_sign(Task(name="a", instruction="b"), text),
    "a.sh: line 3: foo: command not found\nValueError: No module named 'x'\nPermission denied: /var/x\n",
    '  File "/tests/a.py", line 1\n    x\nNameError\nerror: unrecognized arguments: a\n',
)
parser(
    "results",
    lambda path: results.read_trials(path.parent),
    {
        "variant": "a",
        "task": "b",
        "trial": 1,
        "status": "completed",
        "reward": 1.0,
        "fingerprint": {"a": "b"},
        "other": 1,
    },
    file=results.RESULTS,
)
parser(
    "manifest",
    lambda path: results.read_manifest(path.parent),
    {"version": 1, "variants": [{"name": "a", "values": {"b": "c"}}], "tasks": {"a": "b"}},
    file=results.MANIFEST,
)
parser("spent", lambda path: results.read_spent(path.parent), "0.5\n1e308\n", file=results.SPENT)
parser(
    "attempts",
    attempts.parse_attempts,
    {"session": "a", "key": ["b", "c", 1], "run": 1.0, "time": 2.0, "other": 1},
    raw=True,
)
parser("tags", read_tag, {"title": "a", "steps": {"b": 1, "c": None}, "cost": 0.1, "other": 1}, file="tag.jsonl")
parser(
    "mined",
    lambda path: read_outcomes(path.parent),
    {"commit": "a", "subject": "b", "status": "kept", "other": 1},
    file=OUTCOMES,
)
parser(
    "tune.json",
    lambda path: Journal.read(path.parent).lineage("b"),
    {"version": 1, "plan": {"start": {"a": "b"}}, "edits": [{"name": "b", "parent": "start", "texts": {}}]},
    file=results.JOURNAL,
)
parser(
    "proposal",
    lambda text: Proposer._read(type("", (), {"max_characters": 4000}), AssistantMessage(text=text)),
    "Why.\n<text>\nBe brief.\n</text>",
    "```text\nBe brief.\n```\n",
)
parser("scan-answer", scan._parsed, '```json\n{"answer": "yes", "step": 3, "reason": "it is", "other": 1}\n```')
parser(
    "text-calls",
    calls_in,
    '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>',
    "See `a`.\n```\nb\n```\n</think><function=bash>\n<parameter=timeout>\n5\n</parameter>\n</function>",
    '<｜DSML｜invoke name="bash">'
    '<｜DSML｜parameter name="timeout" string="false">5</｜DSML｜parameter></｜DSML｜invoke>',
    "<tool_call>bash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>",
)
parser(
    "repair",
    repaired,
    {"cmd": "ls", "timeout": "5", "view_range": "[1, 2]", "keys": '["a"]'},
    '"{\\"command\\": \\"ls\\"}"',
)
parser(
    "provider-error",
    provider_error,
    "Wed, 21 Oct 2015 07:28:00 GMT",
    "12.5",
    [{"error": {"code": 429, "message": "Try again in 1m2.5s", "metadata": {"raw": '{"detail": "quota"}'}}}],
)
parser("model-list", listing.listed, {"data": [{"id": "models/a", "max_model_len": 4096}]}, raw=True)
parser(
    "schedule",
    lambda text: times.parse(text, 1.8e9),
    "in 1h 30 min look",
    "every 10m x",
    "at 2027-02-03 2:30 pm+01:00 x",
    refusals=(ValueError, OverflowError),
)
parser(
    "goal",
    lambda text: (goals._checked(text, ""), goals.claim_in(text, "GOAL MET", "GOAL BLOCKED")),
    "Done.\n\n**GOAL MET**: all pass\n",
)
parser(
    "run_code", channel, {"number": 1, "kind": "call", "name": "bash", "args": ["ls"], "arguments": {"a": 1}}, raw=True
)
parser("keys", keys, "Ctrl-C Alt-x PageUp arrow_down F5 a")
parser("wait_for", lambda text: row("tools.terminal")._pattern(text), r"(?i)^(ready|\$ )[a-z]{1,3}\p{L}+(?P<a>x){2}$")
SCREEN = "a\x1b[31mb\x1b[0m\r\x1b[2K\x1b[3A\x1b[5;7H\x1b]0;title\a\x1b7\b\x1b8\x1b[4@\x1b[2L\x1b[?3h\x1b[6n\t界\n"
parser("screen", lambda data: Screen(80, 24, len).feed(data[:20_000]), SCREEN, raw=True)
parser("command-output", screen.rendered, SCREEN)
parser(
    "hook-settings",
    lambda path: convention.read_settings(str(path)),
    "// mine\n"
    + json.dumps(
        {
            "hooks": {
                "PreToolUse": [
                    {
                        "matcher": "Bash.*",
                        "hooks": [
                            {"command": "a", "args": ["b"], "if": "Bash(git *)", "timeout": 5, "input": {"a": 1}}
                        ],
                    }
                ]
            }
        }
    ),
    file="settings.json",
)
parser(
    "hook-output",
    lambda text: convention.Answer.of("PreToolUse", 0, text.strip(), "").why,
    {"continue": True, "hookSpecificOutput": {"updatedInput": {"a": 1}, "decision": {"behavior": "deny"}}},
    refusals=(ValueError,),
)
parser("hook-verdict", handlers._judgement, {"ok": False, "reason": "no", "other": 1}, refusals=(ValueError,))
parser(
    "mcp.json",
    lambda path: [server.secrets() for server in read_servers(path, "/w").values()],
    {
        "mcpServers": {
            "a": {"command": "b", "args": ["--token", "${C:-d}", 1], "env": {"E": "f://g:h@i"}},
            "j": {
                "url": "http://127.0.0.1:9/k?key=l",
                "headers": {"Authorization": "Bearer m"},
                "oauth": {"clientId": "n"},
            },
        }
    },
    file=".mcp.json",
)
parser(
    "front-matter",
    front_matter.split_front_matter,
    '---\nname: "a\\n"\ndescription: >\n  b: c\nhint: &d [e, *d]\n---\n# F\n',
)
parser(
    "command-file",
    lambda text: custom_commands.with_arguments(text, text[:200]),
    "Fix $1 'and' \"$ARGUMENTS[0]\", $ARGUMENTS",
)
parser("imports", imports._mentions, 'See @a.md, @"b c.md" and `@d`.\n```\n@e\n```\n<!-- @f -->\n')
parser(
    "gitconfig",
    lambda text: config_file.reverted(text, ["core.a"], text),
    '[core] # b\n\ta = "c\\n" d\\\n e ; f\n[includeIf "gitdir:~/g"]\n\tpath\n[h]\n',
    refusals=(ValueError,),
)
parser(
    "shell",
    command,
    "cd a && B=${C:-d} sudo -u e git push {f,g} 2>&1 | tee \"$(h 'i')\" >>j; exec bash -l",
    "for a in b*; do bash -c 'rm $a' & done\ncat <<E\n`c`\nE\nf() { case $1 in x) (y);; esac; }\n",
)
parser(
    "yaml",
    lambda text: yaml_text.parse(text, Path("patch.yaml")),
    "a: &b {c: [1, 2.5, null, 0x1f, 2020-01-02]}\nd: {<<: *b}\ntask: |\n  e\nf: !!str g\n",
)
parser(
    "output-schema",
    schema,
    {
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/b"}},
        "required": ["a"],
        "$defs": {"b": {"items": {"pattern": "^x", "multipleOf": 0.5}}},
    },
)
parser(
    "web-request",
    web_request,
    {
        "session": "a",
        "text": "b",
        "images": [{"media_type": "image/png", "data": "AA=="}],
        "ask": 1,
        "step": "2",
        "varied": [["model", "a,b"]],
        "sessions": {"a": 1},
    },
    raw=True,
)
