import functools
import http.server
import subprocess
import threading

import pytest
from podman import IMAGE, Podman
from suites import add_task, every_result, rewards, rows, write
from support import require

from dshconf.experiments.results import diff_path
from dshconf.util.errors import ConfigError, Failure

DOCKERFILE = f"FROM {IMAGE}\nENV DB_PASSWORD=built\nWORKDIR /app\nCOPY start.txt .\n"
TEST = "#!/bin/bash\nif {}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def add_harbor(suite, name, command, test="test -e /app/done", **files):
    base = {"instruction.md": command, "tests/test.sh": TEST.format(test), "task.toml": 'version = "1.0"'}
    return write(suite / name, base | {"environment/Dockerfile": DOCKERFILE, "environment/start.txt": "1\n"} | files)


@pytest.fixture(scope="module")
def podman():
    require("podman", "runc", "busybox", "git")
    with Podman() as podman:
        yield podman
        assert not podman.containers


def test_tasks_run_in_their_images(sweep, server, suite, out, podman, cli, monkeypatch):
    monkeypatch.setenv("FROM_HOST", "host")
    settings = "[verifier.env]\nA = '${FROM_HOST}'\nB = '${UNSET:-b}'\n[environment.env]\nC = 'c'"
    solve = (
        "<!-- canary GUID 1 -->\n\necho $PWD $DB_PASSWORD $C $A; ls /tests /solution; echo 2 > start.txt; touch /done"
    )
    more = {"task.toml": settings, "solution/solve.sh": "#!/bin/sh\ntest -e /solution/solve.sh && touch /done"}
    add_harbor(suite, "solved", solve, "test -e /done -a $A$B$C = hostbc -a -e /tests/test.sh", **more)
    plant = "mkdir /tests; touch /tests/planted; echo '{\"reward\": 1}' > /logs/verifier/reward.json"
    add_harbor(suite, "unsolved", plant, "test -e /tests/planted")
    named = 'echo \'{"reward": 0.5, "style": 1}\' > /logs/verifier/reward.json'
    add_harbor(suite, "named", "true", **{"tests/test.sh": named, "environment/Dockerfile": f"FROM {IMAGE}"})
    add_harbor(suite, "daemon", "(while :; do echo 1 >> /logs/verifier/reward.txt; done) >/dev/null 2>&1 &")
    wait = "(while :; do grep -q 0 /logs/verifier/reward.txt && echo 1 > /logs/verifier/reward.txt; done) &>/dev/null &"
    add_harbor(suite, "waiter", wait, **{"tests/test.sh": TEST.format("false") + "sleep 0.3"})
    add_harbor(suite, "silent", "true", **{"tests/test.sh": "true"})
    limited = {"environment/Dockerfile": f"{DOCKERFILE}COPY start.txt .git/config\nUSER 1234"}
    add_harbor(suite, "user", "echo >> .git/config && touch done", **limited)
    with pytest.raises(Failure, match="1 trial"):
        sweep(f"suite={suite}", "check=false", *podman.words)
    assert cli("check", suite / "solved", "shortcuts=null", *podman.words).stdout.startswith("ok ")

    unearned = dict.fromkeys(["unsolved", "daemon", "waiter"], 0)
    assert rewards(out) == unearned | {"solved": 1, "named": 0.5, "silent": None, "user": 1}
    found = {row["task"]: row for row in rows(out)}
    assert found["named"]["metrics"] == {"style": 1} and "wrote no reward" in found["silent"]["error"]
    assert b"-1\n+2\n" in diff_path(out, found["solved"]["session"]).read_bytes()
    [seen] = [result for result in every_result(server) if "/app" in result]
    assert seen.startswith("/app built c\n") and "test.sh" not in seen and "solve.sh" not in seen
    assert not any(b"canary" in request.body for request in server.requests)
    assert podman("images", "--format={{.Repository}}").split().count("localhost/dshconf-task") == 3


class Registry(http.server.SimpleHTTPRequestHandler):
    """Serves what `podman push` wrote to a folder."""

    def translate_path(self, path):
        name = "manifest.json" if "/manifests/" in path else path.partition("sha256:")[2] or "version"
        return f"{self.directory}/{name}"

    def guess_type(self, path):
        return "application/vnd.oci.image.manifest.v1+json"


def test_a_named_image_is_pulled(sweep, suite, out, podman, tmp_path, monkeypatch):
    podman("push", "--quiet", "--format=oci", IMAGE, f"dir:{tmp_path}/image")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Registry, directory=f"{tmp_path}/image")
    ) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{registry.server_port}"
        write(tmp_path, {"registries.conf": f"[[registry]]\nlocation = '{address}'\ninsecure = true"})
        monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", f"{tmp_path}/registries.conf")
        for name, image in {"a": f"{address}/task:1", "b": f"dir:{tmp_path}/image"}.items():
            files = {"instruction.md": "touch /done", "tests/test.sh": TEST.format("test -e /done")}
            write(suite / name, files | {"task.toml": f"[environment]\ndocker_image = '{image}'"})
        with pytest.raises(Failure, match="1 trial"):
            sweep(f"suite={suite}", *podman.words)
        registry.shutdown()
    assert rewards(out) == {"a": 1, "b": None}


def test_an_images_repository_is_cut_back_to_the_instances_commit(sweep, server, suite, out, podman, tmp_path):
    repo = write(tmp_path / "image/repo", {"old": "1"})
    script = "git init -q; git add .; $C first; git rev-parse HEAD; echo ANSWER > new; git add .; $C later; touch built"
    commit = "git -c user.name=t -c user.email=t@example.com commit -qm"
    first = subprocess.check_output(["bash", "-c", script.replace("$C", commit)], cwd=repo, text=True).strip()
    write(repo.parent, {"Dockerfile": f"FROM {IMAGE}\nWORKDIR /testbed\nCOPY repo ."})
    podman("build", "--quiet", "--tag=localhost/instance", repo.parent)
    row = f'"repo": "a/b", "base_commit": "{first}", "problem_statement": "x", "image": "localhost/instance"'
    write(suite, {"set.jsonl": f'{{"instance_id": "b-1", {row}}}'})
    sweep(f"suite={suite}/set.jsonl", "workspaces=true", *podman.words)

    [kept] = (out / "workspaces").iterdir()
    assert sorted(path.name for path in kept.iterdir()) == [".git", "built", "old"]
    objects = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=kept)
    assert b"first" in objects and b"ANSWER" not in objects


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": "[environment]\ngpus = 1"}, "environment.gpus is not supported"),
        ({"task.toml": "[[steps]]\nname = 'a'"}, "steps is not supported"),
        ({"task.toml": "[environment]\nnetwork_mode = 'allowlist'"}, "allowlist is not supported"),
        ({"task.toml": "[verifier]\nuser = 'root'\n[agent]\nuser = 'a'"}, "verifier.user"),
        ({"environment/docker-compose.yaml": ""}, "docker-compose.yaml is not supported"),
        ({}, "runs only in its own image"),
    ],
)
def test_what_cannot_be_honoured_is_refused(sweep, server, suite, files, cause):
    add_harbor(suite, "a", "true", **files)
    with pytest.raises(ConfigError, match=cause):
        sweep(f"suite={suite}", "world=local")
    assert not server.requests


def test_a_task_gets_no_secret_that_the_user_has_not_allowed(sweep, suite, out, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "made-up")
    files = {"instruction.md": "true", "tests/test.sh": "test $K = made-up"}
    write(suite / "a", files | {"task.toml": "[verifier.env]\nK = '${JUDGE_KEY}'"})
    with pytest.raises(Failure):
        sweep(f"suite={suite}")
    assert "permissions.allow_env=[JUDGE_KEY]" in rows(out)[0]["error"]
    assert sweep(f"suite={suite}", "permissions.allow_env=[JUDGE_KEY]")[0]["reward"] == 1


def test_a_task_of_our_own_may_borrow_from_harbor(sweep, suite):
    settings = "difficulty = 'easy'\n[environment]\ncpus = 1\nmemory = '2G'\ngpus = 0\nallow_internet = true"
    add_task(suite, "a", test="echo 1 > ${REWARD_FILE:-/logs/verifier/reward.txt}", **{"task.toml": settings})
    assert sweep(f"suite={suite}")[0]["reward"] == 1
