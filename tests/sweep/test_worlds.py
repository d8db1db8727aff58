import os
import shlex
import shutil

import pytest
from podman import IMAGE, Podman
from sshd import SSHD, Sshd
from suites import add_task, rewards, write
from support import require

from dshconf.util.errors import Failure

HALF = "#!/bin/sh\necho 0.5 > $REWARD_FILE"


def test_a_task_names_the_image_that_its_agent_and_verifier_share(sweep, server, suite, out, tmp_path, monkeypatch):
    require("podman", "runc", "busybox")
    settings = {"task.toml": f"[environment]\ndocker_image = '{IMAGE}'"}
    add_task(
        suite, "a", "touch /installed", "test -e /installed && $TESTS_DIR/half", **{"tests/half": HALF}, **settings
    )
    add_task(suite, "b")
    with Podman() as podman, monkeypatch.context() as patched:
        # The engine's options go into a wrapper, since the point is that no `world` word is needed.
        real, options = shlex.join([shutil.which("podman"), *podman.options]), shlex.join(podman.run_options)
        wrapper = f'#!/bin/sh\n[ $1 = run ] && shift && set -- run {options} "$@"\nexec {real} "$@"'
        (write(tmp_path / "bin", {"podman": wrapper}) / "podman").chmod(0o755)
        patched.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
        sweep(f"suite={suite}")
        assert rewards(out) == {"a": 0.5, "b": 1}

        add_task(suite, "c", **{"task.toml": "[environment]\ndocker_image = 'localhost/absent'"})
        with pytest.raises(Failure, match="pull localhost/absent"):
            sweep(f"suite={suite}/c", f"out={out}2", *podman.words[:1])
        assert len(server.requests) == 4
        patched.undo()
        assert not podman.containers
    assert sweep(f"suite={suite}/c", f"out={out}3", "world=local") and rewards(out.with_name("out3")) == {"c": 1}


def test_a_world_with_its_own_workspace_is_never_edited(sweep, server, suite, out, tmp_path, workspace):
    require("ssh", SSHD, "bwrap")
    add_task(suite, "a")
    with Sshd(tmp_path / "sshd") as sshd, pytest.raises(Failure):
        sweep(f"suite={suite}", *sshd.words, f"world.folder={workspace}")
    assert rewards(out) == {"a": None} and "trial's copy" in (out / "results.jsonl").read_text()
    assert not server.requests and not list(workspace.iterdir())
