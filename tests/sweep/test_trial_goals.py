from scripted import bash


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
