"""`terminal` and `run_code` on another machine and in a container."""

import json
import sys

from podman import IMAGE
from scripted import bash, call
from support import free_port, running, unique_sleep

import dshconf

TOOLS = ["+tools=[terminal,run_code]", "tools.terminal.wait=60", "plugins.rules.deny=[{command: rm}]"]
SCRIPT = call("run_code", code="bash('echo 7 > n'); print(int(open('n').read()) * 6)")


def drive(play, words):
    sleep = unique_sleep()
    results = play(
        call("terminal", action="open", text="stty size; read -p 'name? ' x; echo hi $x", wait_for=r"name\? "),
        call("terminal", action="send", text="you", wait_for="hi you"),
        call("terminal", action="send", text="(echo be''gun; exec cat)", wait_for="begun"),
        call("terminal", action="send", keys=["Ctrl-C"], wait_for=r"\$ "),
        call("terminal", action="send", text="rm x"),
        call("terminal", action="send", text=f"echo st''ill; {sleep}", wait_for="still"),
        SCRIPT,
        overrides=[*words, *TOOLS],
    )
    assert "\n40 120\nname? you\nhi you\n" in results[1] and "^C" in results[3] and "forbids it" in results[4]
    assert "\nstill\n" in results[5] and not running(sleep)
    return results[-1]


def test_over_ssh(play, sshd):
    assert drive(play, sshd.words) == "42"


def test_in_a_container_without_python(play, podman):
    assert "python3 is not installed" in drive(play, [*podman.words, f"world.image={IMAGE}"])


def test_a_script_in_a_container(play, podman):
    mounts = [f"--volume={folder}:{folder}:ro" for folder in dict.fromkeys(["/lib", "/usr", sys.base_prefix])]
    words = [*podman.words, f"world.image={IMAGE}", f"world.run_options={json.dumps(podman.run_options + mounts)}"]
    python = f"tools.run_code.python={sys.base_prefix}/bin/python3"
    assert play(SCRIPT, overrides=[*words, *TOOLS, python]) == ["42"]


def test_a_wake_up_and_a_search_over_ssh(server, minimal, sshd):
    server.script("the heron is grey", call("schedule", action="add", when="in 0.2s", message="look"))
    dshconf.run("remember", *minimal, *sshd.words)
    search = call("search_sessions", query="heron")
    server.fallback = lambda request: search if "[Wake-up" in str(request.json["messages"][-1]) else "ok"
    dshconf.run("go", *minimal, *sshd.words, "+tools=[schedule,search_sessions]")
    assert "is grey" in server.results[-1]


def test_a_server_started_over_ssh_is_fetched_unasked(play, server, sshd):
    port = free_port()
    start = f"echo served there > page.txt; python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &"
    wait = f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done"
    fetches = [call("web_fetch", url=url) for url in (f"http://localhost:{port}/page.txt", server.url)]
    results = play(bash(f"{start} {wait}"), *fetches, overrides=[*sshd.words, "+tools=[web_fetch]"])
    assert "served there" in results[1] and "it needs approval" in results[2]


def test_a_server_started_in_a_container_is_fetched_unasked(play, podman):
    mounts = [f"--volume={folder}:{folder}:ro" for folder in dict.fromkeys(["/lib", "/usr", sys.base_prefix])]
    words = [*podman.words, f"world.image={IMAGE}", f"world.run_options={json.dumps(podman.run_options + mounts)}"]
    port = free_port()
    start = (
        f"echo served there > page.txt; {sys.base_prefix}/bin/python3 -m http.server -b 127.0.0.1 {port} 2>log >&2 &"
    )
    wait = f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done"
    fetch = call("web_fetch", url=f"http://127.0.0.1:{port}/page.txt")
    assert "served there" in play(bash(f"{start} {wait}"), fetch, overrides=[*words, "+tools=[web_fetch]"])[1]
