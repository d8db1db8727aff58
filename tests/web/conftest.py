import contextlib
import re
import shutil
import signal
import subprocess
import sys
from subprocess import PIPE

import httpx
import pytest
from support import free_port, require, wait_for

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


class Site:
    """The real `dshconf web`, run in the workspace."""

    def __init__(self, workspace, words):
        self.workspace, self.words, self.port = workspace, words, free_port()  # it keeps it over a restart
        self.process = None

    def start(self, *more, output=None):
        """With `output`, it prints to that file."""
        argv = [sys.executable, "-m", "dshconf", "web", "browser=false", f"port={self.port}", *self.words, *more]
        with open(output, "w") if output else contextlib.nullcontext(PIPE) as stdout:
            self.process = subprocess.Popen(argv, cwd=self.workspace, stdout=stdout, stderr=PIPE, text=True)
        self.link = (wait_for(output.read_text) if output else self.process.stdout.readline()).split()[-1]
        self.url, _, _ = self.link.partition("/?")
        self.port = int(self.url.rpartition(":")[2])
        return self

    def client(self):
        client = httpx.Client(base_url=self.url, timeout=30)
        client.headers["x-key"] = re.search(r'name="key" content="(.+?)"', client.get(self.link).text)[1]
        return client

    def stop(self, how=signal.SIGINT):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            _, errors = self.process.communicate(timeout=30)
            assert "Traceback" not in errors, errors


@pytest.fixture
def site(server, workspace):
    site = Site(workspace, [f"model.base_url={server.url}"])
    yield site
    site.stop()


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser, site):
    """Starts the server and opens its link. Afterwards, no script may have failed or broken the content policy."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on(
        "request", lambda sent: sent.url.startswith((site.url, "data:", "blob:", "file:")) or faults.append(sent.url)
    )

    def visit(*words):
        page = context.new_page()
        page.goto(site.start(*words).link)
        return page

    yield visit
    context.close()
    assert not faults
