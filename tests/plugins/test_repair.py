import sys

import pytest
from approving import patched
from scripted import Reply, bash, call, editor

from dshconf.plugins.repair.schema import StringDecoder

SHOT = "Shot 4.42.48\u202fPM.txt"
TYPED = "Shot 4.42.48 PM.txt"


def repairs(logged):
    return [[made["kind"] for made in event.get("meta", {}).get("repairs", [])] for event in logged("tool/result")]


def causes(logged):
    return [event.get("meta", {}).get("cause") for event in logged("tool/result")]


def test_plain_calls_run_and_the_repair_is_logged(play, server, workspace, logged):
    (workspace / "a").write_text("1\n2\n3\n")
    results = play(
        call("Bash", command="echo hi", description="Greets"),
        call("str-replace-editor", command="view", path="a", view_range="[2, 3]"),
        editor("insert", "a", insert_line=0, insert_text="[0]"),
    )
    assert results[0] == "hi" and "lines 2-3 of 3" in results[1]
    assert (workspace / "a").read_text() == "[0]\n1\n2\n3\n"
    assert repairs(logged) == [["tool_alias", "ignored_argument"], ["tool_alias", "decoded_string"], ["argument_alias"]]
    assert logged("assistant/message")[2]["calls"][0]["display"]["new"] == "[0]"
    sent = next(message for message in server.requests[-1].json["messages"] if message.get("tool_calls"))
    assert sent["tool_calls"][0]["function"]["name"] == "Bash"


def test_slips_in_the_shape_of_a_call(play, workspace, logged):
    *ran, _, slip, cut = play(
        call("bash", command="echo a", cwd=None, run_in_background=False),
        call("bash", arguments={"cmd": "echo a"}),
        call("bash", arguments='{"command": "echo a"}'),
        Reply(calls=[("bash", '{"command": "true\n\techo a"}')]),
        editor("create", "b", content="text"),
        Reply(calls=[("bash", '{"command": "echo a",}')]),
        Reply(calls=[("bash", '{"command": "echo')]),
    )
    assert ran == ["a"] * 4 and (workspace / "b").read_text() == "text"
    assert [made[0] for made in repairs(logged)[:4]] == ["ignored_argument", "unwrapped", "unwrapped", "raw_control"]
    assert "valid JSON" in slip and "output limit" not in slip and "output limit" in cut


def test_an_argument_that_would_change_the_call_is_refused(play, workspace, logged):
    (workspace / "a").write_text("1\n")
    play(
        call("bash", command="touch b", cwd="/tmp", description="x"),
        call("bash", command="touch b", run_in_background=True),
        call("bash", command="touch b", network=False),
        call("bash", arguments={"command": "touch b"}, cwd="/tmp"),
        editor("insert", "a", insert_line=0, insert_text="x", new_str="y"),
    )
    assert causes(logged) == ["bad_arguments"] * 5
    assert [(path.name, path.read_text()) for path in workspace.iterdir()] == [("a", "1\n")]


def test_it_can_be_switched_off(play, logged):
    play(call("Bash", command="true"), call("bash", command="true", description="x"), overrides=["plugins.repair=null"])
    assert causes(logged) == ["unknown_tool", "bad_arguments"]


def test_rules_judge_the_repaired_call(play, workspace, tmp_path, logged):
    (workspace / SHOT).write_text("private")
    rules = {"deny": [{"command": "rm"}, {"path": SHOT}]}
    results = play(call("BASH", cmd="rm x"), editor("view", TYPED), overrides=patched(tmp_path, rules=rules))
    assert causes(logged) == ["denied"] * 2 and "private" not in results[1]


def test_a_name_that_only_looks_the_same_is_used_or_named(play, workspace, logged):
    (folder := workspace / "cafe\u0301").mkdir()
    (folder / SHOT).write_text("one\n")
    for name in ("a\u00a0b", "a\u2009b"):
        (workspace / name).touch()
    typed = f"caf\u00e9/{TYPED}"
    view, _, command, unsure = play(
        editor("view", typed),
        editor("str_replace", typed, old_str="one", new_str="two"),
        bash(f"cat '{typed}'"),
        editor("view", "a b"),
    )
    assert "one" in view
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(SHOT, "two\n")]
    assert r"48\u202fPM" in command and r"a\u00a0b" in unsure and r"a\u2009b" in unsure
    assert repairs(logged) == [["lookalike_path"]] * 2 + [[]] * 2


def test_create_replaces_no_lookalike_and_uses_the_real_folder(play, workspace):
    before = {SHOT: "old", "m\u00b2": "old", "a\u2460": "old", "e\u0301/x": "old", "n\u0303/x": "old"}
    for name, text in before.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    results = play(
        *(editor("view", name) for name in before),
        editor("str_replace", "a1", old_str="old", new_str="new"),
        *(editor("create", name, file_text="new") for name in ("m2", "\u00e9/sub/y", "\u00f1/x", TYPED)),
        overrides=["+bundle=[guards]", "++tools.editor.overwrite=true"],
    )
    after = {str(path.relative_to(workspace)): path.read_text() for path in workspace.rglob("*") if path.is_file()}
    assert after == before | dict.fromkeys(["m2", "e\u0301/sub/y", "\u00f1/x", TYPED], "new")
    assert r"48\u202fPM" in results[-1] and r"n\u0303/x" in results[-2]


NODE = {"type": "object", "properties": {"n": {"type": "integer"}, "kids": {"$ref": "#/$defs/kids"}}}
LIST = {"type": "array", "items": {"type": "string"}}


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        ({"$ref": "#/$defs/kids"}, '["{\\"n\\": \\"1\\", \\"kids\\": \\"[]\\"}"]', [{"n": 1, "kids": []}]),
        ({"anyOf": [LIST, {"type": "null"}]}, '["[1]"]', ["[1]"]),
        ({"type": "object", "additionalProperties": LIST}, {"k": "[]"}, {"k": []}),
        ({"anyOf": [LIST, {"type": "string"}]}, "[]", "[]"),
        ({"type": ["array", "string"]}, "[]", "[]"),
        ({"type": ["integer", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "null", "null"),
        ({}, "[]", "[]"),
        (LIST, "{}", "{}"),
        (LIST, "[broken", "[broken"),
        ({"$ref": "#/properties/x"}, "[]", "[]"),
    ],
)
def test_a_string_is_decoded_only_where_none_is_allowed(schema, given, meant):
    root = {"type": "object", "properties": {"x": schema}, "$defs": {"kids": {"type": "array", "items": NODE}}}
    assert StringDecoder(root).arguments({"x": given}) == {"x": meant}


def test_each_failure_names_its_cause(play, workspace, logged):
    (workspace / "a").write_text("1\n")
    play(
        editor("str_replace", "a", old_str="absent", new_str=""),
        editor("view", "absent"),
        bash("sleep 60"),
        overrides=["tools.bash.timeout=0.2"],
    )
    assert causes(logged) == ["failed_edit", "not_found", "timeout"]


SERVER = """
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

class Order(BaseModel):
    ids: list[int]

server = MCPServer("s")

@server.tool()
def total(order: Order) -> int:
    return sum(order.ids)

server.run()
"""


def test_an_mcp_tools_call_is_repaired_and_keeps_its_extra_arguments(play, tmp_path, logged):
    mcp = {"servers": {"s": {"command": sys.executable, "args": ["-c", SERVER]}}}
    overrides = ["+bundle=[mcp]", *patched(tmp_path, mcp=mcp, rules={"allow": [{"tool": "mcp__*"}]})]
    assert play(call("mcp__s__Total", order={"ids": "[1, 2]"}, description="kept"), overrides=overrides) == ["3"]
    assert repairs(logged) == [["tool_alias", "decoded_string"]]


def test_what_is_put_around_a_tools_name_is_left_out(play):
    names = ["functions.bash", "bash<|channel|>commentary", " Bash\n", "default_api:execute_bash"]
    assert play(*(call(name, command="echo hi") for name in names)) == ["hi"] * 4


def test_a_command_is_told_the_real_name_wherever_it_ran_and_however_it_ended(shell, workspace):
    (workspace / "sub").mkdir()
    (workspace / "sub" / SHOT).touch()
    inner = f"""bash -c "cat '{TYPED}'" """
    results = shell(f"cat 'sub/{TYPED}'|wc -l", f"(cd sub; cat '{TYPED}'; true)", f"cd sub; {inner}", f"echo '{TYPED}'")
    assert [r'48\u202fPM.txt", which' in result for result in results] == [True, True, True, False]
    assert 'but "Shot' in results[2]
