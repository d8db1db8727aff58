import re

from scripted import bash, call, editor

import dshconf

TOOL = "+tools=[search_sessions]"


def search(**arguments):
    return call("search_sessions", **arguments)


def reading_the_match(request):
    return search(at=re.match(r"\S+", request.json["messages"][-1]["content"])[0])


def test_it_finds_and_reads_only_this_workspaces_sessions(server, minimal, play, tmp_path):
    (tmp_path / "other").mkdir()
    server.script("noted", "the cure is Zürich time", "forked")
    other = dshconf.run("flaky clock elsewhere", *minimal, f"workspace={tmp_path}/other").session
    dshconf.run("on", f"fork={dshconf.run('the Flaky clock test', *minimal).session}")
    steps = search(query="clock flaky"), reading_the_match, search(at=f"{other}:0"), search(query=" ")
    found, read, *refused = play(*steps, overrides=[TOOL])
    assert found.endswith("user): the Flaky clock test") and "\n" not in found and "Zürich time" in read
    assert all(text.startswith("Error") for text in refused)


def test_it_covers_worktrees_and_subagents(server, minimal, workspace):
    (tree := workspace / ".worktrees/w").mkdir(parents=True)
    server.script(call("subagent", task="look"), bash("echo heron-$((1+1))"), "seen", "done")
    dshconf.run("go", *minimal, "+tools=[subagent]")
    server.script(search(query="heron-2"), "egret")
    dshconf.run("go", *minimal, TOOL, f"workspace={tree}", "tools.search_sessions.max_sessions=1")
    assert server.results[0].endswith("result): heron-2")
    server.script(search(query="egret"), "done")
    dshconf.run("go", *minimal, TOOL)
    assert server.results[0].endswith("assistant): egret")


def test_it_leaves_out_what_a_rule_has_closed_since(server, minimal, play, workspace):
    (workspace / "sub").mkdir()
    (workspace / "link").symlink_to("sub/my notes")
    (workspace / "open").write_text("heron in the open")
    server.script(editor("create", "sub/my notes", file_text="heron CLASSIFIED"), "done")
    dshconf.run("go", *minimal)
    reads = "cat open", "cat 'sub/my notes'", "cat link", "cd sub", r"cat my\ notes"
    script = call("run_code", code="print(bash('cat ../li' + 'nk'))")
    server.script(*map(bash, reads), script, search(query="heron"), "done")
    earlier = dshconf.run("go", *minimal, "+tools=[search_sessions,run_code]").session
    assert sum("CLASSIFIED" in text for text in server.results) == 5
    rule = "plugins.rules.deny=[{path: sub/my notes}]"
    found, read = play(search(query="heron"), search(at=f"{earlier}:0"), overrides=[TOOL, rule])
    assert "heron in the open" in found and "heron in the open" in read and "CLASSIFIED" not in found + read


def test_it_finds_what_was_dropped_and_pages_through_it(server, minimal):
    steps = (
        search(query="needle-42"),
        reading_the_match,
        lambda r: search(at=re.findall(r"at=([\w:+]+)]", r.body.decode())[-1]),
    )
    server.script(bash("echo needle-$((6*7)); seq 400"), "half way", *steps, "GOAL MET")
    dshconf.run("go", *minimal, TOOL, "goal=g", "plugins.goal.fresh=true", "tools.search_sessions.max_output=1000")
    found, first, second = server.results
    assert "(this session, result): needle-42" in found and "\n400" not in first and "\n400" in second
