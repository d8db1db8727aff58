import sys

import pytest
from scripted import bash, call
from support import free_port


@pytest.mark.skipif(sys.platform != "linux", reason="the listeners are read from /proc")
def test_only_a_server_that_the_session_started_is_fetched_unasked(play, server, workspace, backend):
    port = free_port()
    (workspace / "page.txt").write_text("served by the session")
    start = f"python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &"
    wait = f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done"
    fetches = [call("web_fetch", url=url) for url in (f"http://127.0.0.1:{port}/page.txt", server.url)]
    play(bash(f"{start} {wait}"), *fetches, overrides=["+tools=[web_fetch]", backend])
    assert "served by the session" in server.results[1] and "it needs approval" in server.results[2]
