"""A clock that a test moves on. A timeout can then be too long for a loaded machine to trip, and still cost no wait."""

import asyncio
import threading
import time


class LoopClock:
    """What the event loops of this process take for the time."""

    def __init__(self, monkeypatch):
        self._skipped, self._loop, self._closed, self._watchers = 0, None, threading.Event(), []
        monkeypatch.setattr(asyncio.BaseEventLoop, "time", lambda loop: self._time(loop))

    def _time(self, loop):
        self._loop = loop
        return time.monotonic() + self._skipped

    def skip(self, seconds):
        """Call it on the loop."""
        self._skipped += seconds

    def skip_when(self, condition, seconds):
        """Skip once, as soon as the condition holds."""

        def watch():
            while not self._closed.wait(0.02):
                if condition():
                    self._loop.call_soon_threadsafe(self.skip, seconds)
                    return

        self._watchers.append(watcher := threading.Thread(target=watch))
        watcher.start()

    def close(self):
        self._closed.set()
        for watcher in self._watchers:
            watcher.join()
