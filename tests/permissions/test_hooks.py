import asyncio
import json
import shlex

import pytest
from approving import Person, converse, patched
from scripted import ModelServer, Raw, bash, editor
from support import running, unique_sleep

import dshconf


def group(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def says(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


@pytest.fixture
def hooked(minimal, tmp_path):
    return lambda **hooks: [*minimal, "+bundle=[rules,hooks]", *patched(tmp_path, hooks={"hooks": hooks})]


def test_exit_2_blocks_a_call_and_other_failures_do_not(server, hooked, workspace, logged, caplog):
    sleep = unique_sleep()
    hooks = group("grep -q 'touch a' && echo Not a. >&2 && exit 2; exit 1", "Bash") + group(sleep, timeout=0.1)
    assert converse(server, hooked(PreToolUse=hooks), bash("touch a"), bash("touch b")).denied
    assert "Not a." in server.results[0]
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert "exit code 1" in logged("hook/result")[2]["message"]
    assert "no answer in 0.1 s" in caplog.text
    assert not running(sleep)


def test_a_hook_sees_claude_codes_names_and_its_feedback_reaches_the_model(server, hooked, workspace):
    hooks = group('cat >> "$CLAUDE_PROJECT_DIR/seen"; echo Too short. >&2; exit 2', "Edit|Write")
    converse(server, hooked(PostToolUse=hooks), editor("create", "a", file_text="$(x)"), editor("view", "a"))
    seen = json.loads((workspace / "seen").read_text())
    assert (seen["hook_event_name"], seen["tool_name"], seen["cwd"]) == ("PostToolUse", "Write", str(workspace))
    assert (seen["tool_input"]["file_path"], seen["tool_input"]["content"]) == (str(workspace / "a"), "$(x)")
    assert ["Too short." in result for result in server.results] == [True, False]


def test_changed_input_is_what_is_asked_about_and_what_the_rules_judge(server, hooked, workspace):
    ask = says(hookSpecificOutput={"permissionDecision": "ask", "updatedInput": {"file_path": "b"}})
    allow = says(hookSpecificOutput={"permissionDecision": "allow", "updatedInput": {"command": "git reset --hard"}})
    words, person = hooked(PreToolUse=group(ask, "Write") + group(allow, "bash")), Person("once")
    result = converse(server, words, editor("create", "a", file_text=""), bash("ls"), person=person)
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert '"path":"b"' in person.asked[0].action
    assert result.denied == ["git reset --hard"]


def test_prompt_hooks_add_context_and_block_also_while_steering(server, hooked):
    async def main():
        async with dshconf.agent_for(*hooked(UserPromptSubmit=group("grep -q hush && exit 2; echo Tuesday"))) as agent:
            blocked = await agent.run("hush")
            agent.steer("hush")
            return [blocked.status, (await agent.run("one")).status, (await agent.run("two")).status]

    server.script("done")
    assert asyncio.run(main()) == ["failed", "failed", "completed"]
    assert b"Tuesday" in server.requests[0].body
    assert b"hush" not in server.requests[0].body


def test_a_stop_hook_sends_the_model_back_to_work_but_not_for_ever(server, hooked):
    block = says(decision="block", reason="Run the tests.")
    once = f"grep -q '\"stop_hook_active\":true' || {block}"
    assert converse(server, hooked(Stop=group(once)), "early").text == "done"
    assert "Run the tests." in server.requests[1].json["messages"][-1]["content"]
    result = converse(server, [*hooked(Stop=group(block)), "plugins.hooks.max_stops=1"], "early")
    assert (result.status, result.cause, result.steps) == ("limit", "hook", 2)


def test_continue_false_ends_the_turn(server, hooked):
    result = converse(server, hooked(PostToolUse=group(says(**{"continue": False}, stopReason="Enough."))), bash("ls"))
    assert (result.status, result.steps, result.error) == ("limit", 1, "a hook ended the turn: Enough.")


def test_a_settings_file_counts_only_when_named(server, hooked, workspace):
    (workspace / ".claude").mkdir()
    file = workspace / ".claude/settings.json"
    settings = {"model": "x", "hooks": {"Stop": group("touch 完成"), "TeammateIdle": [{"hooks": [{"type": "http"}]}]}}
    file.write_text(json.dumps(settings, indent=1, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    converse(server, hooked())
    assert not (workspace / "完成").exists()
    converse(server, [*hooked(), f"plugins.hooks.file={file}"])
    assert (workspace / "完成").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("// a comment\n{", "line 2: not valid JSON"),
        ('{"hooks": 1}', "hooks"),
        (json.dumps({"hooks": {"Stop": group("ls", "(")}}), "regular expression"),
    ],
)
def test_a_bad_settings_file_is_a_config_error(server, hooked, tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(dshconf.ConfigError, match=rf"settings\.json[:,] .*{cause}"):
        dshconf.run("go", *hooked(), f"plugins.hooks.file={tmp_path}/settings.json")


def test_a_hook_is_confined_unless_it_opts_out(server, hooked, backend, tmp_path):
    user = tmp_path / "user"
    hooks = group("touch ~/confined") + group("touch ~/free", sandbox=False)
    converse(server, [*hooked(Stop=hooks), backend])
    assert [path.name for path in user.iterdir()] == ["free"]


def test_a_confined_hook_can_read_its_own_folder_and_the_transcript(server, hooked, backend, tmp_path):
    (folder := tmp_path / "user/.claude/hooks").mkdir(parents=True)
    (folder.parent / "token").write_text("private")
    (folder / "words").write_text("From a sibling.")
    transcript = "$(grep -o '/[^\"]*jsonl')"
    (folder / "guard").write_text(f"cat ~/.claude/hooks/words ~/.claude/token >&2; head -c 30 {transcript} >&2; exit 2")
    converse(server, [*hooked(PreToolUse=group("bash ~/.claude/hooks/guard")), backend], bash("ls"))
    assert "From a sibling." in server.results[0] and "session/start" in server.results[0]
    assert "private" not in server.results[0]


@pytest.mark.parametrize(
    ("hook", "blocks"),
    [
        ({"command": "sh", "args": ["-c", 'test -d "$0" && exit 2', "${CLAUDE_PROJECT_DIR}"]}, True),
        ({"command": "no-such-guard"}, True),
        ({"command": "no-such-guard", "args": []}, True),
        ({"command": "no-such-guard", "onFailure": "continue"}, False),
        ({"command": "set -e; echo >> /audit.log"}, True),
        ({"type": "agent", "prompt": "Safe?"}, True),
        ({"command": "exit 1", "onFailure": "block"}, True),
        ({"command": "sleep 9", "timeout": 0.05, "onFailure": "block"}, True),
        ({"command": says(decision="block", reason=None) + "; exit 1"}, True),
        ({"command": "exit 2", "async": True, "statusMessage": "Logging"}, False),
        ({"command": "exit 2", "if": "Bash(touch *)"}, True),
        ({"command": "exit 2", "if": "Bash(true:*)"}, True),
        ({"command": "exit 2", "if": "Bash(git *)"}, False),
        ({"command": "exit 2", "if": "Edit"}, False),
    ],
)
def test_claude_codes_fields_decide_whether_a_call_runs(server, hooked, workspace, hook, blocks):
    file = workspace.parent / "settings.json"
    file.write_text(json.dumps({"hooks": {"PreToolUse": [{"matcher": "Write, Bash", "hooks": [hook]}]}}))
    converse(server, [*hooked(), f"plugins.hooks.file={file}"], bash("true && A=1 touch made"))
    assert (workspace / "made").exists() != blocks


def test_a_condition_on_paths(server, hooked, workspace):
    hooks = group("exit 2", **{"if": "Edit(*.ts)"}) + group("exit 2", **{"if": "Write(/docs/**)"})
    converse(
        server, hooked(PreToolUse=hooks), *(editor("create", p, file_text="") for p in ("a/b.ts", "docs/a", "a.js"))
    )
    assert [path.name for path in workspace.iterdir()] == ["a.js"]


def test_a_prompt_hook_asks_the_model(server, hooked, workspace, logged):
    hooks = [{"hooks": [{"type": "prompt", "prompt": "Is this safe? $ARGUMENTS"}]}]
    converse(server, hooked(PreToolUse=hooks), bash("touch a"), '```json\n{"ok": false, "reason": "Risky."}\n```')
    assert "touch a" in server.requests[1].json["messages"][-1]["content"]
    assert "Risky." in server.results[0] and logged("model/spend") and not list(workspace.iterdir())


def test_an_http_hook_is_posted_the_call(server, hooked, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))  # loopback is reached without it
    monkeypatch.setenv("no_proxy", "other.example")
    with ModelServer() as policy:
        policy.script(Raw([b'{"decision": "block", "reason": "Not today."}']))
        converse(server, hooked(PreToolUse=[{"hooks": [{"type": "http", "url": policy.url}]}]), bash("ls"))
    assert policy.requests[0].json["tool_input"] == {"command": "ls"} and "Not today." in server.results[0]


def test_any_settings_file_loads_and_says_what_will_not_fire(server, hooked, tmp_path, caplog):
    file = tmp_path / "settings.json"
    events = {"SessionStart": group("echo Tuesday", "startup"), "TeammateIdle": group("ls")}
    for settings in ({"model": "x"}, {"hooks": events}):
        file.write_text(json.dumps(settings))
        assert converse(server, [*hooked(), f"plugins.hooks.file={file}"]).status == "completed"
    assert b"Tuesday" in server.requests[-1].body and "TeammateIdle" in caplog.text


def test_a_matcher_that_fits_no_tool_is_named_once(server, hooked, caplog):
    matchers = ["Bash.", "Bash(git *)", "Edit|MultiEdit", "Bash.*", "mcp__down__.*", "bash"]
    converse(server, hooked(PreToolUse=[one for matcher in matchers for one in group("true", matcher)]), bash("ls"))
    assert [caplog.text.count(f"matcher {matcher!r} fits no") for matcher in matchers] == [1, 1, 0, 0, 0, 0]


def test_a_guard_can_read_the_list_that_it_names_in_the_home_folder(server, hooked, workspace, tmp_path, backend):
    (tmp_path / "user/banned").write_text("touch a\n")
    words = [*hooked(PreToolUse=group("if grep -qf ~/banned; then exit 2; fi")), backend]
    converse(server, words, bash("touch a"), bash("touch b"))
    assert [path.name for path in workspace.iterdir()] == ["b"]
