"""The web UI with a long session, a live one, and many at once. Run: python benchmarks/web.py"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

import httpx
from model import Model, Reply
from playwright.sync_api import Page, sync_playwright
from sessions import lengthen, record

from dshconf.session import codec, store

STEPS, SESSIONS, STEPS_EACH = 5000, 20, 25
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]

# Notes when each event's element was first painted, in milliseconds since the epoch.
WATCH = """
window.painted = {};
new MutationObserver(() => {
  const fresh = [...document.querySelectorAll('#blocks [id^="e"]')].filter(({ id }) => !(id in painted));
  for (const { id } of fresh) painted[id] = null;
  requestAnimationFrame(() => setTimeout(() => fresh.forEach(({ id }) => (painted[id] = Date.now()))));
}).observe(document, { childList: true, subtree: true });
"""
JUMP = """async (steps) => {
  while (document.querySelectorAll("[data-step]").length < steps) {
    document.getElementById("log").scrollTop = 0;
    await new Promise((done) => requestAnimationFrame(done));
  }
}"""
SCROLL = """async (frames) => {
  const [log, times] = [document.getElementById("log"), []];
  while (times.length < frames) {
    times.push(await new Promise((done) => requestAnimationFrame(done)));
    log.scrollTop -= 200;
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def replies() -> Iterator[Reply]:
    """No two are alike, so that none is drawn from a cache."""
    for number in itertools.count():
        yield Reply(f"Some *streamed* words, {number}. ", "bash", {"command": "sleep 0.1"}, chunks=50)


def command(model: Model, *words: str) -> list[str]:
    settings = [
        "profile=minimal",
        "limits.repeats=null",
        "model=compatible",
        f"model.base_url={model.url}",
        f"limits.steps={STEPS_EACH}",
    ]
    return [sys.executable, "-m", "dshconf", *words, *settings]


@contextlib.contextmanager
def serving(workspace: str, model: Model) -> Iterator[str]:
    argv = command(model, "web", "port=0", "browser=false")
    with subprocess.Popen(argv, cwd=workspace, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def long_session(page: Page, url: str, session: str) -> None:
    page.goto(f"{url}/s/{session}")
    page.wait_for_timeout(1000)  # a query for an element would slow the page while it loads
    newest = page.locator(f'[data-step="{STEPS}"] .t-reply').get_attribute("id")
    shown = page.wait_for_function(f"painted.{newest} && painted.{newest} - performance.timeOrigin").json_value()
    print(f"{STEPS:,} steps, from navigation to the latest step painted: {shown:.0f} ms")
    page.evaluate(JUMP, STEPS - 500)
    frames = page.evaluate(SCROLL, 400)
    passed, stalls = page.locator("[data-step]").count(), sum(frame > 100 for frame in frames)
    print(f"scrolling back with {passed:,} steps loaded: median frame {statistics.median(frames):.0f} ms, ", end="")
    print(f"longest {max(frames):.0f} ms, {stalls} over 100 ms")


def live_session(page: Page, url: str) -> None:
    page.goto(url)
    page.get_by_label("Message", exact=True).fill("go")
    page.keyboard.press("Enter")
    report_delays(page, "event to screen")


def followed_session(page: Page, url: str, workspace: str, model: Model) -> None:
    with subprocess.Popen(
        command(model, "task=go", "output=events"), cwd=workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as other:
        page.goto(f"{url}/s/{json.loads(other.stdout.readline())['id']}")
        threading.Thread(target=other.stdout.read).start()
        report_delays(page, "from another process")


def report_delays(page: Page, name: str) -> None:
    page.wait_for_selector("#blocks", state="attached")
    watching = time.time()
    page.wait_for_function("() => document.querySelector('#heading [data-state=limit]')", polling=250)
    painted, events = page.evaluate("painted"), codec.read(store.find(page.url.rpartition("/")[2]))
    delays = [at - e.time * 1000 for e in events if e.time > watching and (at := painted.get(f"e{e.seq}"))]
    slow = statistics.quantiles(delays, n=20)[-1]
    print(f"{name}, {len(delays)} events: median {statistics.median(delays):.0f} ms, p95 {slow:.0f} ms")


def many_sessions(page: Page, url: str) -> None:
    """All on one stream, as for a browser with a tab for each."""
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    key = page.evaluate("localStorage.getItem('key')")
    page.close()
    with httpx.Client(base_url=url, cookies=cookies, headers={"x-key": key}, timeout=60, trust_env=False) as client:
        opened = [client.post("/api/sessions", json={"text": "/cost"}).json()["go"][3:] for _ in range(SESSIONS)]
        for session in opened:
            client.post(f"/api/s/{session}/send", json={"text": "go"}).raise_for_status()
        heard, busy = {session: [time.monotonic()] for session in opened}, set(opened)
        with client.stream("POST", "/api/stream", json={"sessions": dict.fromkeys(opened, 0)}) as stream:
            for update in (json.loads(line[6:]) for line in stream.iter_lines() if line):
                if (session := update.get("session")) in busy:
                    heard[session].append(time.monotonic())
                    busy -= set() if update["busy"] else {session}
                if not busy:
                    break
    counts = [len(times) - 1 for times in heard.values()]
    gap = max(after - before for times in heard.values() for before, after in itertools.pairwise(times))
    print(f"{SESSIONS} sessions at once: {min(counts)} to {max(counts)} updates each, longest gap {gap * 1000:.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as workspace:
        os.environ["DSHCONF_HOME"] = state
        session = record(workspace, 1).stem
        asyncio.run(lengthen(session, STEPS))
        with Model(replies(), False) as model, serving(workspace, model) as link, sync_playwright() as pw:
            page = pw.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_context().new_page()
            page.add_init_script(WATCH)
            page.goto(link)
            page.wait_for_selector("textarea")
            url = link.partition("/?")[0]
            long_session(page, url, session)
            live_session(page, url)
            followed_session(page, url, workspace, model)
            many_sessions(page, url)


if __name__ == "__main__":
    main()
