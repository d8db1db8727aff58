"""`world=container` with real podman, on an image that has only bash and BusyBox."""

import json
import os
import subprocess
import threading

import pytest
from approving import Person, converse, git
from podman import IMAGE
from scripted import bash, editor
from support import require, running, unique_sleep, wait_for

import dshconf


@pytest.fixture
def image(podman):
    yield [*podman.words, f"world.image={IMAGE}"]
    wait_for(lambda: not podman.containers)


def test_an_image_sees_only_the_workspace(play, cli, image, workspace, tmp_path, monkeypatch):
    require("git")
    subprocess.run(["git", "init", "-q", "--template="], cwd=workspace, check=True)
    monkeypatch.setenv("ftp_proxy", "http://user:hunter2@127.0.0.1:1")
    for path in (workspace / ".env", workspace / "private/key", tmp_path / "outside"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("hunter2")
    results = play(
        bash(f"cat .env private/key {tmp_path}/outside; env; mkdir .git/hooks; touch .git/hooks/pre-commit"),
        editor("view", ".env"),
        editor("create", "made", file_text="inside"),
        bash("touch /bin/installed && pwd"),
        overrides=[
            *image,
            "world.folder=/app",
            "permissions.hidden=[.env,private]",
            "+bundle=[checkpoints]",
            "~plugins.rules",
        ],
    )
    assert ("hunter2" in str(results), "denied" in results[1], results[3]) == (False, True, "/app")
    assert ((workspace / "made").read_text(), os.listdir(workspace / ".git/hooks")) == ("inside", [])
    assert cli("rewind", "last@0", "app.confirm=false").returncode == 0
    assert not (workspace / "made").exists()


def test_a_full_disk_leaves_the_file_as_it_was(within, podman, image):
    async def check(world):
        await world.write("/small/a", b"old")
        for data in (b"x" * 20_000, bytes(300_000)):
            with pytest.raises(OSError, match=r"No space|I/O error|Input/output"):
                await world.write("/small/a", data, await world.stat("/small/a"))
            assert (await world.entries("/small"), await world.read("/small/a", 9)) == ({"a": "file"}, b"old")

    within(check, *image, f"world.run_options={json.dumps([*podman.run_options, '--tmpfs=/small:size=8k'])}")


def test_a_stopped_container_is_named_as_the_cause(within, podman, image):
    async def check(world):
        podman("kill", *podman.containers)
        with pytest.raises(OSError, match="has stopped; resume the session"):
            await world.spawn(["true"])

    within(check, *image)


def test_a_container_that_is_killed_under_a_command_is_not_promised_back(play, podman, image, workspace):
    def kill():
        wait_for((workspace / "up").exists)
        podman("kill", *podman.containers)

    (killer := threading.Thread(target=kill)).start()
    during, after = play(bash("touch up; sleep 100"), bash("true"), overrides=image)
    killer.join()
    assert during.startswith("Error") and "reconnect" not in during and "resume the session" in after


def test_a_killed_harness_leaves_no_container(cli, server, minimal, image):
    sleep = unique_sleep()
    server.script(bash(sleep))
    process = cli.start(*minimal, "task=go", *image)
    wait_for(lambda: running(sleep))
    process.kill()
    process.communicate(timeout=30)
    wait_for(lambda: not running(sleep))


def test_a_running_container_is_no_sandbox_and_is_left_as_it_was(shell, minimal, podman):
    sleep, name = unique_sleep(), podman("run", "-d", *podman.run_options, IMAGE, "sleep", "900").strip()
    words = [*podman.words, f"world.container='{name}'", "world.folder=/tmp"]
    try:
        with pytest.raises(dshconf.ConfigError, match=r"cannot hold there.*\n.*permissions=full-access"):
            dshconf.run("go", *minimal, *words)
        shell(f"echo here >made; (setsid {sleep} &)", overrides=[*words, "permissions=full-access"])
        assert (podman("exec", name, "cat", "/tmp/made"), running(sleep)) == ("here\n", [])
    finally:
        podman("rm", "--force", "--time=0", name)


def test_each_mistake_gets_one_line(shell, podman):
    for words, message in {
        (): "either world.image=IMAGE or world.container=NAME",
        ("world.image=x", "world.engines=[no-engine]"): "needs no-engine installed",
        ("world.image=localhost/gone",): "^image localhost/gone: it is not here; get it with `podman pull",
        ("world.container=gone",): "^container gone: .*no such container",
    }.items():
        with pytest.raises(dshconf.ConfigError, match=message) as error:
            shell("true", overrides=[*podman.words, *words])
        assert "\n" not in str(error.value)


def test_the_git_guard_keeps_containers_with_one_folder_apart(server, minimal, image, workspace, tmp_path):
    require("git")
    (other := tmp_path / "other").mkdir()
    for folder in (workspace, other):
        git(folder, "init", "-q")
        (folder / ".git/hooks/update").write_text("off")
    words, enable = [*minimal, *image, "world.folder=/app"], bash("chmod +x .git/hooks/update")
    assert not converse(server, words, enable, person=Person("once")).denied
    assert converse(server, [*words, f"workspace={other}"], enable).denied
    assert [os.access(folder / ".git/hooks/update", os.X_OK) for folder in (workspace, other)] == [True, False]
