"""The server over HTTP: who gets in, what is saved, and what outlasts it."""

import json
import re
import signal
import socket
import subprocess

import httpx
import pytest
from scripted import bash, call
from support import KEY, wait_for

from dshconf.apps.web import routes, saved
from dshconf.compose.composer import HydraComposer
from dshconf.compose.default_model import default_model, save_default
from dshconf.session import store
from dshconf.util.errors import ConfigError
from dshconf.util.home import private_folder

ASKING = ["+bundle=[rules]", "plugins.rules.ask=[{command:touch}]"]


def begin(client, text="go", **fields):
    return client.post("/api/sessions", json={"text": text, **fields}).raise_for_status().json()["go"]


def showing(client, session, pattern):
    return wait_for(lambda: re.search(pattern, client.get(f"/api/screen{session}").text))


def test_each_route_refuses_strangers(site):
    site.port = 0
    client = site.start("megabytes=0.01").client()
    key, cookie = {"x-key": client.headers["x-key"]}, {"cookie": "=".join(next(iter(client.cookies.items())))}
    paths = [("GET", f"/api/screen{path}") for path in routes._SCREENS]
    paths += [("GET", f"/api{path}") for path in routes._READS] + [("POST", f"/api{path}") for path in routes._ACTIONS]
    with httpx.Client(base_url=site.url) as stranger:
        for method, path in paths:
            for half in ({}, key, cookie):  # a server on another port is sent the cookie
                assert stranger.request(method, path, headers=half).status_code == 401
        for method, path in [*paths, ("GET", "/"), ("GET", "/static/main.js"), ("GET", "/report/x/y/report.html")]:
            for foreign in ({"host": "example.test"}, {"origin": "http://127.0.0.1:1"}, {"origin": "null"}):
                assert client.request(method, path, headers=foreign).status_code == 403
        for address in ("/", "/?token=wrong", "/?token=é", "/report/x/y/report.html"):
            refused = stranger.get(address)
            assert refused.status_code == 401 and "set-cookie" not in refused.headers
        assert key["x-key"] not in stranger.get("/", headers=cookie).text
        admitted = stranger.get(site.link)  # for the second time
    assert {"HttpOnly", "SameSite=strict"} <= set(admitted.headers["set-cookie"].split("; "))
    assert "default-src 'none'; script-src 'self';" in admitted.headers["content-security-policy"]
    assert client.post("/api/sessions", json={"text": "x" * 20_000}).status_code == 413
    assert client.post("/api/sessions", content=iter([b"{}"])).status_code == 411
    for bad in (b"[", b"[]", b'{"text": 1}', b'{"text": "x", "overrides": "nope=1"}', b'{"text": " "}'):
        assert client.post("/api/sessions", content=bad).status_code == 400
    assert "KEY=VALUE" in client.post("/api/sessions", json={"text": "x", "overrides": "a=b c"}).json()["error"]
    assert "unknown command" in client.post("/api/sessions", json={"text": "/nope"}).json()["error"]
    assert not list(store.entries())
    assert "no session" in client.get("/api/screen/s/unknown").json()["error"]


def test_the_agent_finds_no_token(site, server, home, tmp_path, workspace, backend, monkeypatch):
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(opener))
    output = (workspace if "landlock" in backend else tmp_path) / "nohup.out"  # bubblewrap has a /tmp of its own
    client = site.start(backend, "profile=minimal", "browser=true", output=output).client()
    opened = wait_for(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text().strip())
    page = home / f"open-{site.port}.html"
    assert opened == page.as_uri() and site.link in page.read_text()
    server.script(bash(f"env; cat {page} {output}; echo searched"), "done")
    showing(client, begin(client), 'data-state="completed"')
    assert "searched" in server.results[0] and site.link.partition("=")[2] not in server.results[0]


def test_a_link_that_stays_in_a_command_line_is_replaced(site):
    old = site.start().link
    with subprocess.Popen(["sh", "-c", "read line", old], stdin=subprocess.PIPE):  # as a browser that a click starts
        client = site.client()
        new = site.process.stdout.readline().split()[-1]
    assert [httpx.get(link).status_code for link in (old, new)] == [401, 200]
    assert client.get("/api/screen/sweeps").status_code == 200


def test_a_busy_port_and_an_open_host_get_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli("profile=web", f"port={taken.getsockname()[1]}")
    assert (busy.returncode, busy.stderr.count("\n")) == (1, 1) and "already in use" in busy.stderr
    exposed = cli("web", "host=0.0.0.0")
    assert exposed.returncode == 2 and "public_names" in exposed.stderr


def test_a_question_and_a_subagents_approval_outlast_a_restart(site, server, workspace):
    client = site.start(*ASKING).client()
    server.script(call("ask_user", question="Which?"))
    showing(client, asking := begin(client), "has a question")
    server.script(call("subagent", task="make it"), bash("touch made"))
    showing(client, parent := begin(client), "your approval")
    site.stop(signal.SIGTERM)
    client = site.start().client()

    def answer(session, value):
        address = showing(client, session, r'data-post="([^"]+ask=\w+)')[1]
        client.post(f"/api{address}", json={"value": value}).raise_for_status()
        showing(client, session, 'data-state="completed"')
        assert client.post(f"/api{address}", json={"value": value}).status_code == 400

    server.script("ok")
    answer(asking, "green")
    assert "green" in server.results[0]
    server.script("ok")
    answer(parent, "once")
    assert "has since allowed this, and it was not done: touch made" in server.results[0]
    assert not (workspace / "made").exists()


def test_an_idle_session_is_closed_and_goes_on_under_new_settings(site, server):
    client = site.start("profile=minimal", "idle=0.2").client()
    server.script("first", "second")
    showing(client, session := begin(client), "first")
    wait_for(lambda: not store.describe(store.find(session[3:])).running)
    client.post(f"/api{session}/send", json={"text": "/model other"}).raise_for_status()
    client.post(f"/api{session}/send", json={"text": "/etc/hosts is odd"}).raise_for_status()
    showing(client, session, "second")
    assert server.requests[1].json["model"] == "other" and b"/etc/hosts" in server.requests[1].body


def test_no_key_or_address_goes_where_the_user_did_not_put_it(site, server):
    client = site.start("--profile", "minimal").client()
    client.post("/api/settings/key", json={"option": "openai", "key": KEY}).raise_for_status()
    assert KEY not in client.get("/api/screen/settings").text
    assert server.url in client.post("/api/composition", json={}).text
    assert server.url not in client.post("/api/composition", json={"model": "openai"}).text
    for screen in ("/", "/composition"):
        page = client.get(f"/api/screen{screen}", params={"overrides": "model.name=planted", "workspace": "/planted"})
        assert page.status_code == 200 and "planted" not in page.text
    assert client.get("/", headers={"host": "localhost:1"}).headers["location"] == "http://127.0.0.1:1/"


def test_the_stream_catches_up_and_the_inspector_shows_what_a_compaction_dropped(site, server):
    client = site.start().client()
    server.script(call("subagent", task="look"), "Child.", bash("seq 3000; echo needle"), "Parent.", "A summary.")
    showing(client, session := begin(client), 'data-state="completed"')
    child = showing(client, session, r'subagent</span>\s*<a href="(/s/\w+)"')[1]
    showing(client, child, "Child.")
    seen = int(showing(client, session, r'data-seen="(\d+)"')[1])
    client.post(f"/api{session}/send", json={"text": "/compact"}).raise_for_status()
    with client.stream("POST", "/api/stream", json={"sessions": {session[3:]: seen}}) as stream:
        blocks = json.loads(next(stream.iter_lines()).removeprefix("data: "))["blocks"]
    anchor = next(name for name, html in blocks.items() if "a summary replaced" in html)
    lost = client.get(f"/api{session}/inspect", params={"at": anchor}).text.partition("What the model lost")[2]
    assert "Child." in lost


def provide(option="mine", model="m", url="http://127.0.0.1:9/v1"):
    saved.save_provider(HydraComposer(), option, "_chat", url, model, 1000, KEY)


@pytest.mark.parametrize("name", ["${oc.env:HOME}", "1e3", 'a"\n_target_: x', "模型 #1", "\\${x}"])
def test_typed_text_stays_text(name):
    provide(), provide(model=name)
    assert HydraComposer().compose(["model=mine"])["model"]["name"] == name


def test_the_default_model_is_that_of_the_root_config_or_of_a_patch_yml(home):
    composer = HydraComposer()
    assert composer.compose([f"model={default_model(composer)}"])["model"] == composer.compose([])["model"]
    (private_folder() / "patch.yml").write_text("limits: {steps: 3}\n")
    save_default(composer, "ollama")
    assert default_model(composer) == "ollama" and composer.compose([])["limits"]["steps"] == 3


def test_a_provider_replaces_nothing_written_by_hand(home):
    provide()
    (path := home / "conf/model/mine.yaml").write_text(text := path.read_text() + "stall: 5\n")
    for option in ("mine", "openai", "../x", "null"):
        with pytest.raises(ConfigError):
            provide(option)
    with pytest.raises(ConfigError, match="base_url"):
        provide("other", url="ftp://x")
    assert path.read_text() == text and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"# mine\r\nlimits: {steps: 3}", b'# mine\r\nlimits: {steps: 3}\r\nmodel: "ollama"\r\n'),
        (b"model: openai # why\nlimits: {steps: 3}\n", b'model: "ollama" # why\nlimits: {steps: 3}\n'),
        (b"model:\n  name: x\n", None),
        (b"{limits: {steps: 3}}", None),
    ],
)
def test_the_default_model_leaves_the_rest_of_the_patch(before, after):
    (path := private_folder() / "patch.yaml").write_bytes(before)
    if after:
        save_default(HydraComposer(), "ollama")
        assert "11434" in HydraComposer().compose([])["model"]["base_url"]
    else:
        with pytest.raises(ConfigError):
            save_default(HydraComposer(), "ollama")
    assert path.read_bytes() == (after or before)
