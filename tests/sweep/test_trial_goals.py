from scripted import bash, call

from dshconf.permissions.saved import SavedGrant


def test_one_command_decides_a_trials_goal_and_scores_it(sweep, server):
    server.script("done", bash("touch made"), "done")
    (row,) = sweep("goal=Make it", "verify=[ -e made ]", "worktree=unused")
    assert (row["status"], row["steps"], row["reward"]) == ("completed", 3, 1)


def test_the_goal_can_be_swept(sweep, server):
    def second_try(request):
        return bash("touch made") if "not met" in request.json["messages"][-1]["content"] else "done"

    server.fallback = second_try
    rows = sweep("task=Make it", "verify=test -e made", "plugins.goal.verify=null,'ls made'")
    assert sorted(row["reward"] for row in rows) == [0, 1]


def test_a_trial_stays_for_its_wake_up(sweep, server):
    server.script(call("schedule", action="add", when="in 0.2s", message="look"))
    server.fallback = lambda request: bash("touch made") if "[Wake-up" in str(request.json["messages"][-1]) else "ok"
    (row,) = sweep("task=Wait", "verify=test -e made", "+tools=[schedule]")
    assert (row["status"], row["reward"]) == ("completed", 1)


def test_a_trial_ignores_saved_approvals(sweep, server, play, workspace, monkeypatch):
    monkeypatch.setattr(SavedGrant, "id", "any")  # as if it had been saved for the trial's very folder
    SavedGrant("", "").save()
    asking = "plugins.rules.ask=[{command: touch}]"
    play(bash("touch own"), overrides=[asking])
    server.script(bash("touch made"), "done")
    (row,) = sweep("task=Make it", "verify=test -e made", asking)
    assert (workspace / "own").exists() and row["reward"] == 0 and "approv" in server.results[0]


def test_a_trial_stays_for_its_background_child(sweep, server):
    parent, child = [call("subagent", task="t", background=True)], [bash("touch made")]

    def step(request):
        steps = child if b"You are a subagent" in request.body else parent
        return steps.pop() if steps else "ok"

    server.fallback = step
    (row,) = sweep("task=Make it", "verify=test -e made", "+tools=[subagent]")
    assert (row["status"], row["reward"]) == ("completed", 1)
