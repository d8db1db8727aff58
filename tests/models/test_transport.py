"""TLS, proxies and badly behaved servers, all on loopback."""

import contextlib
import gzip
import itertools
import select
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest
from scripted import DONE, ModelServer, Raw, Reply, bash, chunk, failure
from support import KEY, require

import dshconf
from dshconf.models import sse
from dshconf.util.errors import ConfigError

ONCE = "plugins.retry.retries=0"
HOST = "127.0.0.2"  # loopback, but not one of the addresses that bypass a proxy


@contextlib.contextmanager
def listening(serve):
    """A TCP server that hands each connection to `serve`. Yields its port."""

    def handle(sock, *_):
        with contextlib.suppress(OSError):
            serve(sock)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def read_request(sock):
    with sock.makefile("rb") as reader:
        lines = list(itertools.takewhile(bytes.strip, reader))
        reader.read(sum(int(line[15:]) for line in lines if line.lower().startswith(b"content-length:")))
    return lines


def response(reply):
    body = b"".join(reply.pieces(0))
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@pytest.fixture
def against(minimal):
    def against(serve, *overrides):
        with listening(serve) as port:
            return dshconf.run("go", *minimal, f"model.base_url=http://127.0.0.1:{port}", ONCE, *overrides)

    return against


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    require("openssl")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    )
    names = f"subjectAltName=IP:127.0.0.1,IP:{HOST}"
    subprocess.run([*command.split(), "-addext", names], cwd=folder, check=True, capture_output=True)
    return folder / "cert"


@pytest.fixture
def secure(certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key"))
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with server:
        yield server


def test_tls_with_keep_alive_and_large_bodies(secure, minimal, long_linger):
    secure.script(bash("true"), "é" * 2_000_000)
    result = dshconf.run("x" * 3_000_000, *minimal, f"model.base_url=https://127.0.0.1:{secure.server_port}")
    assert (result.text == "é" * 2_000_000, secure.connections) == (True, 1)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["unknown authority", "other name"])
def test_a_bad_certificate_gets_no_request_and_no_retry(secure, minimal, monkeypatch, logged, host):
    if host == "127.0.0.1":
        monkeypatch.delenv("SSL_CERT_FILE")
    result = dshconf.run("go", *minimal, f"model.base_url=https://{host}:{secure.server_port}")
    assert "SSL_CERT_FILE" in result.error
    assert (secure.requests, len(logged("model/failure"))) == ([], 1)


def test_a_missing_certificate_file_is_named(secure, minimal, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    assert "absent.pem" in dshconf.run("go", *minimal, f"model.base_url=https://127.0.0.1:{secure.server_port}").error


@pytest.mark.parametrize("scheme", ["http", "socks"])
def test_tls_through_a_proxy(secure, minimal, monkeypatch, scheme):
    asked = []

    def tunnel(client):
        if scheme == "http":
            asked.append(read_request(client)[0])
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            client.recv(99)
            client.sendall(b"\5\0")
            asked.append(socket.inet_ntoa(client.recv(99)[4:8]).encode())
            client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(secure.server_address) as origin:
            while data := (ready := select.select([client, origin], [], [])[0][0]).recv(65536):
                (origin if ready is client else client).sendall(data)

    secure.script(bash("true"), "tunnelled")
    with listening(tunnel) as port:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
        result = dshconf.run("go", *minimal, f"model.base_url=https://{HOST}:{secure.server_port}")
    assert (result.text, [HOST.encode() in line for line in asked]) == ("tunnelled", [True])


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_refuses_is_named(server, minimal, monkeypatch, scheme):
    with listening(lambda sock: (sock.recv(9999), sock.sendall(b"HTTP/1.1 407 Who\r\n\r\n"))) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{port}")
        result = dshconf.run("go", *minimal, f"model.base_url=https://{HOST}:{server.server_port}", ONCE)
    assert "through the proxy" in result.error
    assert "hunter2" not in result.error


@pytest.mark.parametrize("ending", ["closes as the next request arrives", "closes at once", "adds a 408"])
def test_a_kept_connection_that_went_bad_costs_no_attempt(against, ending):
    replies = [bash("true"), Reply("second")]

    def serve(sock):
        read_request(sock)
        stray = b"HTTP/1.1 408 Timeout\r\nContent-Length: 4\r\n\r\nidle" if ending == "adds a 408" else b""
        sock.sendall(response(replies.pop(0)) + stray)
        if ending != "closes at once":
            read_request(sock)

    assert against(serve).text == "second"


WHOLE = b"".join(Reply("whole").pieces(0))


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + WHOLE,
        b"HTTP/1.1 103 Hints\r\nContent-Encoding: gzip\r\n\r\n" + response(Reply("whole")),
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(WHOLE, mtime=0),
        b"HTTP/1.1 200 OK\r\n\r\n" + WHOLE + b"data: trailing nonsense\n\n",
        b"HTTP/1.1 200 OK\r\n\r\ndata:  \n\n" + chunk({"content": "whole"}, "stop").rstrip(),
        b"HTTP/1.1 200 OK\r\n\r\n" + chunk({"content": "whole"}, usage={"prompt_tokens": 5.0}) + DONE.rstrip(),
    ],
    ids=["ended by closing", "interim response", "compressed", "after the end", "no blank line", "float count"],
)
def test_unusual_answers_are_read(against, answer):
    assert against(lambda sock: (read_request(sock), sock.sendall(answer))).text == "whole"


@pytest.mark.parametrize(
    ("start", "repeated", "cause", "words"),
    [
        (b"SSH-2.0-OpenSSH\r\n", b"", "transport", "not HTTP"),
        (b"", b"", "transport", "closed"),
        (b"HTTP/1.1 200 OK\r\n", b"X: y\r\n", "transport", "headers never end"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", b"", "transport", "not HTTP"),
        (b"HTTP/1.1 500 No\r\n\r\n", b"[", "server", "HTTP 500"),
        (b"HTTP/1.1 401 No\r\nContent-Length: 99\r\n\r\nbad key", b"", "auth", "bad key"),
        (b"HTTP/1.1 308 Moved\r\nLocation: /v2\r\n\r\n", b"", "refused", "moved to /v2"),
        (b"HTTP/1.1 404 No\r\n\r\n", b"", "refused", "/chat/completions"),
        (b"HTTP/1.1 200 OK\r\n\r\n<html>\n\nsign in</html>\n\n", b"", "refused", "sign in"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"error": {"message": "Insufficient Balance"}}', b"", "quota", "Balance"),
        (b"HTTP/1.1 200 OK\r\n\r\ndata: ", b"x", "refused", "one event"),
        (b"HTTP/1.1 200 OK\r\n\r\n", chunk({"content": "x"}), "refused", "stream is over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_and_endless_answers_fail_clearly(against, monkeypatch, start, repeated, cause, words):
    monkeypatch.setattr(sse, "MAX_EVENT", 1 << 20)
    monkeypatch.setattr(sse, "MAX_STREAM", 4 << 20)

    def serve(sock):
        read_request(sock)
        sock.sendall(start)
        while repeated:
            sock.sendall(repeated * 9999)

    result = against(serve)
    assert (result.cause, words in result.error, len(result.error) < 700) == (cause, True, True)


def test_a_key_that_a_stream_echoes_is_removed(server, minimal):
    server.script(Raw([chunk({}, error={"code": 401, "message": f"bad key {KEY}"})]))
    assert dshconf.run("go", *minimal).error.endswith("bad key [key removed]")


def test_an_impossible_retry_after_is_ignored(server, minimal):
    server.script(failure(503, retry_after="Mon, 01 Jan 99999 00:00:00 GMT"), "whole")
    assert dshconf.run("go", *minimal).text == "whole"


def test_the_key_header_and_a_pasted_endpoint(server, minimal):
    server.script("whole")
    dshconf.run("go", *minimal, "model.key_header=api-key", f"model.base_url={server.url}/chat/completions")
    request = server.requests[0]
    assert (request.path, request.headers["api-key"]) == ("/v1/chat/completions", KEY)
    assert "authorization" not in request.headers


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.headers.x=é", "one line of ASCII"),
        ("model.base_url=http://127.0.0.1:99999", "port"),
    ],
)
def test_bad_settings(minimal, override, words):
    with pytest.raises(ConfigError, match=words):
        dshconf.run("go", *minimal, override)
