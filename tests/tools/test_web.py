import asyncio
import contextlib
import gzip
import json
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from approving import patched
from scripted import Reply, call
from support import require

import dshconf
from dshconf.permissions.approval import Approver
from dshconf.tools.web_fetch import is_public
from dshconf.tools.web_page import as_markdown

TOOLS, TRUSTED = "tools=[web_fetch]", "tools.web_fetch.trusted=[127.0.0.1]"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        page = self.server.pages[urlsplit(self.path).path]
        status, headers, body = page() if callable(page) else page
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


@contextlib.contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.pages, site.seen, site.url = {"/": page("hello")}, [], f"http://127.0.0.1:{site.server_port}"
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture
def site():
    with serving() as site:
        yield site


@pytest.fixture
def lookups(monkeypatch):
    """Names under .test lead to loopback, and no resolver is asked."""
    asked, real = [], socket.getaddrinfo

    def lookup(host, *args, **options):
        if (name := host.decode() if isinstance(host, bytes) else host).endswith(".test"):
            asked.append(name)
        else:
            assert name == "127.0.0.1"
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    return asked


def page(body, kind="text/plain", status=200, **headers):
    return status, {"content-type": kind, **headers}, body.encode() if isinstance(body, str) else body


def fetch(url):
    return call("web_fetch", url=url)


def test_which_addresses_are_public():
    public = "8.8.8.8 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808"
    private = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1
        255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1
        64:ff9b:1::1 2002:7f00:1:: 2001::1"""
    assert [address for address in (public + " " + private).split() if is_public(address)] == public.split()


def test_pages_become_markdown(play, site):
    html = """<html><head><style>p{}</style></head><body><script>hidden()</script><form><h1>Tides</h1></form>
        <p>See <a href="next">more</a><img src="data:image/png;base64,AAAA"><svg><path/></svg></p>"""
    site.pages |= {
        "/old": page("", status=301, location="/docs/new"),
        "/docs/new": page(gzip.compress(html.encode()), "text/html", **{"content-encoding": "gzip"}),
        "/gbk": page("潮汐".encode("gbk"), "text/plain; charset=gbk"),
        "/deep": page("<p>top</p>" + "<div>" * 20_000, "text/html"),
    }
    moved, gbk, deep = play(*(fetch(site.url + path) for path in ("/old", "/gbk", "/deep")), overrides=[TOOLS, TRUSTED])
    assert moved == f"[{site.url}/docs/new, HTTP 200]\n# Tides\n\nSee [more]({site.url}/docs/next)"
    assert gbk.endswith("\n潮汐") and "top" in deep


def test_a_page_is_read_as_a_browser_reads_it():
    html = """<base href="/v2/"><nav>menu</nav><ul><li>a_b<sup>2</sup><li><a href="next">c</a> <a href="http://[">d</a></ul>
        <pre><code class="language-py">if x:\n  y</code></pre><table><tr><th>a<th>b<tr><td>1<td>2</table>"""
    assert as_markdown(html, "http://example.com/docs/").split("\n\n") == [
        "- a_b<sup>2</sup>\n- [c](http://example.com/v2/next) [d](http://[)",
        "```py\nif x:\n  y\n```",
        "| a | b |\n| --- | --- |\n| 1 | 2 |",
    ]


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<pre><div>if x:</div><div>  y<br></div><div><br></div><div>z</div></pre>", "```\nif x:\n  y\n\nz\n```"),
        ("<pre><span>if x:<br></span><span>  y<br></span></pre>", "```\nif x:\n  y\n```"),
        ("<pre>```\nx\n```</pre>", "````\n```\nx\n```\n````"),
        ("<table><tr><th>a<th>b<tr><td>int | None<td>2</table>", "| a | b |\n| --- | --- |\n| int \\| None | 2 |"),
        ("<table><tr><td>menu<td><table><tr><td><pre>if x:\n  y</pre></table></table>", "menu\n\n```\nif x:\n  y\n```"),
        ("<details><summary>a</summary>b</details><p hidden=until-found>c<p hidden>d", "a\n\nb\n\nc"),
    ],
)
def test_code_cells_and_blocks_keep_their_shape(html, markdown):
    assert as_markdown(html, "http://example.com/") == markdown


def test_failures_are_named(play, site):
    site.pages |= {
        "/gone": page("no such page", status=404),
        "/loop": page("", status=302, location="/loop"),
        "/file": page("", status=302, location="file:///nothing"),
        "/zip": page(b"PK\0\0", "application/zip"),
        "/huge": page(gzip.compress(b"a" * 20_000_000, 1), **{"content-encoding": "gzip"}),
    }
    cases = {
        f"{site.url}/gone": "HTTP 404]\nno such page",
        f"{site.url}/loop": "more than 2 times",
        f"{site.url}/file": "not a whole http",
        f"{site.url}/zip": "not text (application/zip)",
        f"{site.url}/huge": "20000 of 5000000 characters.]\n[Only the first 5000000 bytes",
        "docs/page": "not a whole http",
        "http://127.0.0.1:port/": "Invalid port",
    }
    results = play(*map(fetch, cases), overrides=[TOOLS, TRUSTED, "tools.web_fetch.max_redirects=2"])
    for expected, result in zip(cases.values(), results, strict=True):
        assert expected in result and len(result) < 21_000


def test_a_silent_server_times_out(play, site):
    over = threading.Event()
    site.pages["/"] = lambda: over.wait(30) and page("late")
    (result,) = play(fetch(site.url), overrides=[TOOLS, TRUSTED, "tools.web_fetch.timeout=0.2"])
    over.set()
    assert "took too long" in result


def test_loopback_needs_approval_by_number_by_name_and_after_a_redirect(play, site, lookups, logged):
    with serving() as inner:
        site.pages["/"] = page("", status=302, location=inner.url)
        urls = inner.url, f"http://inner.test:{inner.server_port}", site.url
        trusted = f"tools.web_fetch.trusted=['127.0.0.1:{site.server_port}']"
        results = play(*map(fetch, urls), overrides=[TOOLS, trusted])
    assert all("nobody to ask" in result for result in results)
    assert (len(site.seen), inner.seen) == (1, [])
    assert [event["allowed"] for event in logged("approval/decided")] == [False] * 3


def test_the_checked_address_is_used_and_tls_verifies_the_name(server, minimal, lookups, tmp_path, monkeypatch):
    require("openssl")
    words = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=DNS:docs.test"
    subprocess.run([*words.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True)
    tls, asked = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))

    class Willing:
        def mount(self, ctx):
            ctx.provide(Approver, self)

        async def approve(self, request):
            asked.append(request)
            return "once"

    async def main():
        async with dshconf.agent_for(*minimal, TOOLS) as agent:
            await agent.ctx.mount({"approver": Willing()})
            await agent.run("go")

    with serving(tls) as site:
        server.script(*(fetch(f"https://{name}.test:{site.server_port}/") for name in ("docs", "other")), "done")
        asyncio.run(main())
    assert server.results[0].endswith("\nhello") and "CERTIFICATE_VERIFY_FAILED" in server.results[1]
    assert lookups == ["docs.test", "other.test"] and "127.0.0.1" in asked[0].reason
    assert [headers["host"] for _, headers in site.seen] == [f"docs.test:{site.server_port}"]


def test_a_proxy_is_used_only_with_approval(play, site, lookups, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    trusted = "tools.web_fetch.trusted=[docs.test]"
    allowed, denied = play(fetch("http://docs.test/"), fetch("http://other.test/"), overrides=[TOOLS, trusted])
    assert allowed.endswith("\nhello") and "through your proxy" in denied
    assert [path for path, _ in site.seen] == ["http://docs.test/"] and not lookups


def test_rules_judge_a_redirect(play, site):
    site.pages["/"] = page("", status=302, location="/admin")
    rules = "+bundle=[rules]", f"plugins.rules.deny=[{{url: '{site.url}/admin*'}}]"
    (result,) = play(fetch(site.url), overrides=[TOOLS, TRUSTED, *rules])
    assert "forbids it" in result and len(site.seen) == 1


def test_hooks_can_stop_a_redirect_and_see_one_result(play, site, tmp_path):
    site.pages |= {"/a": page("", status=302, location="/b"), "/b": page("tides")}
    site.pages["/c"] = page("", status=302, location="/admin")
    before, after = "! grep -q /admin || exit 2", f"cat >> {tmp_path / 'seen'}"
    hooks = {
        "PreToolUse": [{"hooks": [{"command": before}]}],
        "PostToolUse": [{"hooks": [{"command": after, "sandbox": False}]}],
    }
    words = TOOLS, TRUSTED, "+bundle=[hooks]", *patched(tmp_path, hooks={"hooks": hooks})
    results = play(fetch(f"{site.url}/a"), fetch(f"{site.url}/c"), overrides=words)
    assert "hooks blocked it" in results[1] and [path for path, _ in site.seen] == ["/a", "/b", "/c"]
    assert json.loads((tmp_path / "seen").read_text())["tool_response"]["output"] == results[0]


def test_no_network_means_no_request(play, site):
    words = TOOLS, TRUSTED, "+bundle=[searxng]", f"plugins.search.base_url={site.url}", "permissions.network=false"
    results = play(fetch(site.url), call("web_search", query="x"), overrides=words)
    assert results == ["Error: The network is turned off."] * 2 and not site.seen


def test_reads_run_together_and_answer_in_order(play, site, workspace):
    require("rg")
    """Each of the two requests waits for the other, so every call between them has to be in the same group."""
    both = threading.Barrier(2, timeout=20)
    site.pages["/"] = lambda: page(f"met {both.wait() >= 0}")
    site.pages["/search"] = lambda: page(json.dumps({"results": [{"url": "u", "title": f"met {both.wait() >= 0}"}]}))
    (workspace / "a.txt").write_text("needle")
    between = [
        ("grep", {"pattern": "needle"}),
        ("glob", {"pattern": "*.txt"}),
        ("read_image", {"path": "a.txt"}),
        ("todo", {"todos": []}),
        ("job", {"action": "list"}),
    ]
    calls = [("web_fetch", {"url": site.url}), *between, ("web_search", {"query": "x"})]
    tools = "tools=[web_fetch,grep,glob,read_image,todo,jobs]"
    words = tools, TRUSTED, "+bundle=[searxng]", f"plugins.search.base_url={site.url}"
    results = play(Reply(calls=calls), overrides=words)
    assert results[0].endswith("met True") and results[-1].startswith("met True")
    assert results[1:3] == ["a.txt\n1:needle", "a.txt"]


def test_searxng(play, site):
    found = {"results": [{"url": "https://a.test", "title": "Tides", "content": "High {{ 1 }}", "score": 2}] * 20}
    replies = iter([page(json.dumps(found)), page("", status=403), page("<html>")])
    site.pages["/search"] = lambda: next(replies)
    words = "+bundle=[searxng]", f"plugins.search.base_url={site.url}/"
    hits, refused, garbled = play(*[call("web_search", query="潮 & x")] * 3, overrides=words)
    assert hits.split("\n\n") == ["Tides\nhttps://a.test\nHigh {{ 1 }}"] * 8
    assert "search.formats" in refused and "search failed" in garbled
    assert parse_qs(urlsplit(site.seen[0][0]).query) == {"q": ["潮 & x"], "format": ["json"]}


def test_brave(play, site, monkeypatch, minimal):
    found = {"web": {"results": [{"url": "https://a.test", "title": "Tides", "description": "it&#x27;s high"}]}}
    replies = iter([page(json.dumps(found)), page('{"type": "search"}')])
    site.pages["/web/search"] = lambda: next(replies)
    words = "+bundle=[brave]", f"plugins.search.base_url={site.url}"
    with pytest.raises(dshconf.ConfigError, match="export BRAVE_API_KEY"):
        dshconf.run("go", *minimal, *words)
    monkeypatch.setenv("BRAVE_API_KEY", "brave-test-0123456789")
    results = play(*[call("web_search", query="tides")] * 2, overrides=words)
    assert results == ["Tides\nhttps://a.test\nit's high", "No results."]
    path, headers = site.seen[0]
    assert headers["x-subscription-token"] == "brave-test-0123456789" and "q=tides&count=8" in path
