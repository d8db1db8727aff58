import re

from scripted import bash, call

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
