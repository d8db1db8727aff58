import asyncio
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import KEY, require

from dshconf.apps.cli.main import dispatch
from dshconf.apps.connection import check_connection
from dshconf.compose.composer import HydraComposer


class Models(BaseHTTPRequestHandler):
    """A provider's list of models."""

    def do_GET(self):
        self.server.paths.append(self.path)
        key = self.headers["x-api-key"] or (self.headers["authorization"] or "").removeprefix("Bearer ")
        refusal = 401, json.dumps({"error": {"message": f"wrong key {key}"}})
        status, body = self.server.answer if key == KEY else refusal
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Models) as server:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}/v1", []
        server.answer = 200, '{"data": [{"id": "deepseek-flash"}]}'
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def doctor(provider, workspace, capsys):
    def doctor(*words):
        usual = ["profile=minimal", f"model.base_url={provider.url}", f"workspace={workspace}", "output=json"]
        status = dispatch(["doctor", *usual, "app.toolchains=[uv]", *words])
        checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)}
        failed = {name: f"{c['detail']} -> {c['remedy']}" for name, c in checks.items() if c["status"] == "failed"}
        assert status == bool(failed) and all(checks[name]["remedy"] for name in failed)
        return failed, checks

    return doctor


def test_a_healthy_machine(cli, provider, home, workspace):
    require("rg", "git")
    done = cli("doctor", f"model.base_url={provider.url}")
    passed = {line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok")}
    assert (done.returncode, done.stderr, provider.paths) == (0, "", ["/v1/models"])
    assert passed >= {"key", "endpoint", "sandbox", "rg", "git", "config"} and KEY not in done.stdout
    assert not [*home.glob("sessions/*"), *workspace.iterdir()]


def test_a_missing_key_and_a_wrong_one(doctor, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    assert doctor()[0] == {"key": "DEEPSEEK_API_KEY is not set -> export DEEPSEEK_API_KEY=..."}
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-wrong-0123456789")
    assert doctor()[0]["endpoint"].startswith("HTTP 401: wrong key [key removed] -> set a key")


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        ((200, '{"data": [{"id": "deepseek-flush"}]}'), "note", "did you mean deepseek-flush"),
        ((200, "<html>"), "failed", "web page"),
        ((404, ""), "note", "ask=true"),
        ((503, "down"), "failed", "HTTP 503"),
    ],
)
def test_what_the_endpoint_answers(provider, answer, status, words):
    provider.answer, composer = answer, HydraComposer(())
    _, endpoint = asyncio.run(check_connection(composer.compose([f"model.base_url={provider.url}"]), composer))
    assert endpoint.status == status and words in endpoint.detail + endpoint.remedy


def test_a_closed_port_and_a_silent_one(doctor):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"model.base_url=http://127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot connect" in doctor(url)[0]["endpoint"]
        silent.listen()
        assert "no answer in 0.1 s" in doctor(url, "timeout=0.1")[0]["endpoint"]


def test_the_model_is_called_only_when_asked(doctor, server):
    server.script("OK")
    assert "reply" not in doctor(f"model.base_url={server.url}")[1] and not server.requests
    assert doctor(f"model.base_url={server.url}", "ask=true")[1]["reply"]["status"] == "ok"
    assert "the script has ended" in doctor(f"model.base_url={server.url}", "ask=true")[0]["reply"]


def test_no_sandbox(doctor):
    failed, _ = doctor(*(f"~world.sandboxes.{name}" for name in ("bubblewrap", "landlock", "seatbelt")))
    assert list(failed) == ["sandbox"] and "permissions=full-access" in failed["sandbox"]


def test_a_missing_program_or_extra_fails_only_if_it_is_needed(doctor, monkeypatch, tmp_path):
    (tmp_path / "sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "mcp", None)
    failed, checks = doctor("permissions=full-access", "tools=[editor]")
    assert not failed and {checks[name]["status"] for name in ("rg", "git", "extra mcp")} == {"note"}
    failed, _ = doctor("permissions=full-access", "tools=[grep]", "+bundle=[mcp]")
    assert "install ripgrep" in failed["rg"] and "'mcp<3," in failed["extra mcp"]


def test_a_state_folder_that_is_a_file(doctor, home):
    home.write_text("")
    assert "DSHCONF_HOME" in doctor()[0]["state"]


def test_a_row_that_does_not_mount(doctor):
    assert "plugins.retry" in doctor("plugins.retry.retries=-1")[0]["config"]


def test_it_looks_from_inside_the_sandbox(doctor, backend, tmp_path, monkeypatch):
    user = tmp_path / "user"
    for name, text in {"bin/uv": "#!/bin/sh\ncat ~/data/version", "data/version": "1", ".aws/bin/tool": ""}.items():
        (user / name).parent.mkdir(parents=True)
        (user / name).write_text(text)
        (user / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{user}/bin:{user}/.aws/bin:/usr/bin:/bin")
    checks = doctor(backend)[1]
    assert checks["PATH"]["detail"].endswith(f": {user}/.aws/bin, uv")
    assert checks["sandbox"]["status"] == ("ok" if backend.endswith("landlock") else "note")
    assert doctor(backend, "permissions.readable=[~/data, ~/.aws/bin]")[1]["PATH"]["status"] == "ok"
