import os

import pytest
from scripted import bash, editor

import dshconf


@pytest.mark.parametrize("profile", ["minimal", "standard"])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_renamed_workspace_stops_the_turn(server, minimal, workspace, backend, profile, replaced):
    def rename(request):
        workspace.rename(workspace.with_name("renamed"))
        if replaced:
            workspace.mkdir()
        return editor("create", "late", file_text="x")

    server.script(bash("touch early"), rename, "done")
    result = dshconf.run("go", *minimal, backend, f"profile={profile}")
    assert result.status == "failed" and f"{workspace} was renamed" in result.error
    assert os.listdir(workspace.with_name("renamed")) == ["early"]
    assert os.listdir(workspace) == [] if replaced else not workspace.exists()


def test_a_path_past_the_depth_limit_is_refused(play, workspace):
    deep = "d/" * 3000
    results = play(
        editor("create", f"{deep}f", file_text="x"), bash(f"mkdir -p {deep}"), bash("mkdir -p " + "d/" * 150)
    )
    assert ["at most 200 folders" in result for result in results] == [True, True, False]
