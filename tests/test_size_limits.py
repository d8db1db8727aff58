"""Input past a stated limit gets a clear refusal, in a process that may use only 1 GB of memory."""

import json
import re
import resource
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from scripted import Raw, Reply, editor

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


@pytest.mark.parametrize(
    ("text", "expected"),
    [(BOMB, "200,000 values"), ("a: " + "[" * 60 + "]" * 60, "50 levels"), ("a: &a [*a]", "aliases counted")],
    ids=["aliases", "nesting", "cycle"],
)
def test_config(cli, tmp_path, text, expected):
    (tmp_path / "p.yaml").write_text(text)
    done = cli("--dump-config", "--patch", tmp_path / "p.yaml", preexec_fn=capped)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert expected in done.stderr


def test_an_endless_task(cli, minimal):
    done = cli(*minimal, "task_file=/dev/zero", preexec_fn=capped)
    assert (done.returncode, done.stderr) == (2, "dshconf: /dev/zero is over 16,000,000 characters\n")


def test_a_huge_file_deep_arguments_and_a_huge_event(cli, server, minimal, workspace):
    with (workspace / "huge").open("w") as file:
        file.truncate(5 << 30)
    deep = Reply(calls=[("bash", '{"command": ' + "[" * 100_000 + "]" * 100_000 + "}")])
    server.script(editor("view", "huge"), deep, Raw([b"data: ", *[b"x" * (1 << 20)] * 2000]))
    done = cli(*minimal, "task=go", preexec_fn=capped)
    assert "is over 268435456 bytes" in server.results[0]
    assert "Bad arguments for bash" in server.results[1]
    assert done.returncode == 1
    assert "over 64 MB" in done.stderr


def test_a_request_to_the_web_ui(cli, minimal):
    with cli.start("web", "browser=false", "port=0", *minimal, preexec_fn=capped) as site:
        try:
            link = site.stdout.readline().split()[-1]
            with httpx.Client(base_url=link.partition("/?")[0], timeout=60) as client:
                client.headers["x-key"] = re.search(r'name="key" content="(.+?)"', client.get(link).text)[1]
                over, within = (client.post("/api/sessions", content=b" " * size) for size in (24_000_001, 24_000_000))
        finally:
            site.terminate()
    assert over.status_code == 413 and "over 24 MB" in over.text
    assert within.status_code == 400 and "cannot read the request" in within.text


def test_each_reader_refuses_what_is_past_its_limit_and_survives_a_little_fuzzing(workspace):
    argv = [sys.executable, Path(__file__).with_name("past_limits.py")]
    done = subprocess.run(argv, cwd=workspace, preexec_fn=capped, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    refusals, *fuzzed = done.stdout.splitlines()
    for name, (said, expected) in json.loads(refusals).items():
        longest = 520 if name == "provider's error" else 500  # it quotes 500 characters of the answer
        assert expected in said and len(said) < longest, name
    assert fuzzed and all(line.endswith(": 8 cases, 0 findings") for line in fuzzed)
