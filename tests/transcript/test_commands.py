import itertools
import json

import pytest
from scripted import bash, editor, failure
from transcripts import eventful, save

import dshconf
from dshconf.session import codec, store
from dshconf.util.errors import ConfigError


def test_show_tells_a_real_session_and_gives_each_request_byte_for_byte(play, server, command):
    play(bash("seq 100; false"), failure(500), editor("create", "新.txt", file_text="héllo\n"))
    shown = command("show", "last")
    for text in ("● bash seq 100; false  exit 1", "81 more lines", "Retry", "+héllo", "60% cached", "Completed"):
        assert text in shown
    assert "│ 50\n" in command("show", "last", "lines=null")
    sent = [request.body for request in server.requests]
    assert [command("show", "last", f"step={step}").encode() for step in (1, 2, 2, 3)] == sent


def test_a_call_left_open_by_a_crash_is_marked_and_gets_no_time(play, server, command):
    play(bash("true"))
    path = store.find("last")
    events = list(itertools.takewhile(lambda event: event.type != "tool/result", codec.read(path)))
    for event in events:
        event.time -= 86_400
    path.write_bytes(b"".join(codec.encode(event) + b"\n" for event in events))
    server.script("Back.")
    dshconf.run("go on", f"resume={path.stem}")
    shown = command("show", "last")
    assert "● bash true  interrupted\n" in shown
    assert "tools 0 ms" in shown


def test_export_writes_each_format_to_stdout_or_a_file(home, workspace, command):
    save(eventful(), home)
    assert command("export", "abc").startswith("# `The tests fail.")
    assert command("export", "abc", "format=html", "out=a ${b}.html") == ""
    assert (workspace / "a ${b}.html").read_text().startswith("<!doctype html>")
    assert json.loads(command("export", "abc", "format=atif"))["final_metrics"]["total_prompt_tokens"] == 10_100


@pytest.mark.parametrize(
    ("words", "start"),
    [("out=a.HTML", "<!doctype"), ("out=a.json", "{"), ("out=a.txt", "# "), ("out=a.html format=markdown", "# ")],
)
def test_the_extension_picks_the_format_unless_one_is_named(home, workspace, command, words, start):
    save(eventful(), home)
    command("export", "abc", *words.split())
    assert next(workspace.glob("a.*")).read_text().startswith(start)


def test_an_export_replaces_only_an_empty_file_or_an_unchanged_export(home, workspace, command):
    save(eventful(), home)
    (file := workspace / "notes.md").touch()
    for name in ("html", "markdown"):
        command("export", "abc", "out=notes.md", f"format={name}")
    exported = file.read_text()
    assert exported.startswith("# ")
    for own in (exported + "My remarks", '{"messages": []}'):
        file.write_text(own)
        with pytest.raises(ConfigError, match="never replaces"):
            command("export", "abc", "out=notes.md")
        assert file.read_text() == own


def test_atif_embeds_the_subagents_that_are_stored(home, command):
    save(eventful(), home), save(eventful(id="c0ffee"), home)
    (child,) = json.loads(command("export", "abc", "format=atif"))["subagent_trajectories"]
    assert child["trajectory_id"] == "c0ffee"
    assert "subagent_trajectories" not in child  # it names itself as its subagent


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show", "takes ID"),
        ("show nope", "no session 'nope'"),
        ("show abc step=9", "steps 1 to 5"),
        ("show abc step=one", "step"),
        ("show abc lines=0", "lines must be"),
        ("export abc format=htm", "did you mean html"),
        ("export abc out=LOG", "never replaces"),
    ],
)
def test_bad_usage_is_named_and_the_log_is_kept(home, command, words, message):
    path = save(eventful(), home)
    before = path.read_bytes()
    with pytest.raises(ConfigError, match=message):
        command(*(word.replace("LOG", str(path)) for word in words.split()))
    assert path.read_bytes() == before
