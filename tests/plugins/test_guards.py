import re

import pytest
from scripted import Reply, bash, call, editor
from support import require

import dshconf

GUARDS = ["+bundle=[guards]"]
VIEW = editor("view", "a.py")
EDIT = editor("str_replace", "a.py", old_str="x = 1", new_str="x = 2")

pytestmark = pytest.mark.usefixtures("in_workspace")


@pytest.fixture
def file(workspace):
    (workspace / "a.py").write_text("x = 1\ny = 1\n")
    return workspace / "a.py"


def after_saving(file, text, step):
    """The user saves the file while the model is thinking."""
    return lambda _: file.write_text(text) and step


def test_an_edit_after_a_change_is_refused_until_the_model_has_read_the_refusal(play, file):
    twice = Reply(calls=[*EDIT.calls, *editor("insert", "./a.py", insert_line=0, new_str="z = 0").calls])
    results = play(VIEW, after_saving(file, "x = 1\ny = 5\n", twice), EDIT, overrides=GUARDS)
    assert all("has changed" in result and "-y = 1\n+y = 5" in result for result in results[1:3])
    assert file.read_text() == "x = 2\ny = 5\n"


def test_a_large_change_needs_a_view(play, file):
    results = play(VIEW, after_saving(file, "x = 1\n" + "y = 5\n" * 2000, EDIT), EDIT, VIEW, EDIT, overrides=GUARDS)
    assert ["View it" in result for result in results] == [False, True, True, False, False]
    assert file.read_text().startswith("x = 2\n")


@pytest.mark.parametrize(
    "before",
    [
        [],
        [VIEW, bash("sed -i s/y/z/ a.py")],
        [VIEW, bash("touch -d 2001-01-01 *.py")],
        [VIEW, editor("insert", "a.py", insert_line=2, new_str="z = 1")],
        [VIEW, bash("rm *.py"), editor("create", "a.py", file_text="x = 1\n")],
    ],
    ids=["never viewed", "own command", "same content", "own edit", "made anew"],
)
def test_edits_that_are_let_through(play, file, before):
    assert play(*before, EDIT, overrides=GUARDS)[-1].startswith("Edited") and "x = 2" in file.read_text()


def test_a_command_does_not_hide_the_users_change(play, file):
    results = play(VIEW, after_saving(file, "x = 1\ny = 5\n", bash("echo >> a.py")), EDIT, overrides=GUARDS)
    assert "+y = 5" in results[-1] and "x = 1" in file.read_text()


def test_a_change_between_sessions_is_noticed(play, server, file):
    play(VIEW, overrides=GUARDS)
    file.write_text("x = 1\ny = 5\n")
    server.script(EDIT, "done")
    dshconf.run("again", "resume=last")
    assert "has changed" in server.results[-1] and "x = 1" in file.read_text()


def saved_path(request):
    return re.search(r" in (/\S+)\]$", request.json["messages"][-1]["content"])[1]


def test_clipped_bash_output_is_saved_whole(play, backend):
    def compare(request):
        return bash(f"seq 200000 | cmp - {saved_path(request)} && echo same $kept")

    results = play(bash("kept=shell; seq 200000"), compare, overrides=["+bundle=[guards,rules]", backend])
    assert len(results[0]) < 16_300 and "\n200000\n[The whole output is in " in results[0]
    assert results[1] == "same shell"


def test_saving_is_bounded(shell):
    limits = "plugins.spill.max_file=50000", "plugins.spill.max_total=60000"
    first, second, wide = shell("seq 100000", "seq 100001", "printf '潮%.0s' {1..9000}", overrides=[*GUARDS, *limits])
    assert "The first 50000 of 588895 bytes are in" in first and "could not be saved" in second
    assert wide == "潮" * 9000


def test_job_output_is_saved(play):
    results = play(
        call("job", action="start", command="seq 50000"),
        call("job", action="wait", id=1),
        bash("seq 50000 | cmp - $TMPDIR/output-* && echo same"),
        overrides=[*GUARDS, "tools=[bash,jobs]"],
    )
    assert "The whole output is in" in results[1] and results[2] == "same"


def test_any_long_result_spills_to_a_file_that_the_editor_reads(play, workspace):
    require("rg")
    for number in range(100):
        (workspace / f"{number:03}.txt").touch()
    listing, middle = play(
        call("glob", pattern="*"),
        lambda request: editor("view", saved_path(request), view_range=[51, 51]),
        overrides=[*GUARDS, "tools=[glob,editor]", "plugins.spill.max_output=100", "permissions=read-only"],
    )
    assert "000.txt" in listing and "099.txt" in listing and "050.txt" not in listing
    assert middle.endswith("050.txt")


def test_only_the_same_call_with_the_same_result_is_reminded_of(play, logged):
    spelled = Reply(calls=[("bash", '{ "command" :"false" }')])
    progress = [bash("echo $((++n))")] * 4
    play(*progress, *map(bash, ["false", "false", "true", "false", "false"]), spelled, overrides=GUARDS)
    events = [event for event in logged() if event["type"] in ("user/message", "tool/result")]
    assert [event.get("source") for event in events] == [None] * 11 + ["repeats"]
    assert "same bash call 3 times" in events[-1]["text"]
