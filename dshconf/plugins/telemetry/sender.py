"""Spans on their way to a collector. The SDK's own batch processor would hold up the exit for a dead one."""

from __future__ import annotations

import asyncio
import collections
import logging
import math
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from dshconf.models.transport import LOOPBACK

logging.getLogger("opentelemetry.exporter").addHandler(logging.NullHandler())  # or it prints a line for each attempt

_BATCH = 64
_WAITING = 10_000  # beyond this the oldest are dropped
_GATHER_SECONDS = 0.2
_UNAVAILABLE = (429, 502, 503, 504)  # the statuses that OTLP retries


class _Connection(requests.Session):
    """Sees each attempt, where the exporter tells only the outcome of all its retries."""

    is_down = False
    silent_since = math.inf

    def request(self, method: str, url: Any, *args: Any, **options: Any) -> requests.Response:
        if (host := urlsplit(url).hostname) in LOOPBACK:
            options["proxies"] = {"no_proxy": host}
        self.silent_since, response = time.monotonic(), None
        try:
            response = super().request(method, url, *args, **options)
            return response
        finally:
            self.is_down, self.silent_since = response is None or response.status_code in _UNAVAILABLE, math.inf


class Sender:
    """What is not given comes from the standard `OTEL_EXPORTER_OTLP_*` variables."""

    def __init__(self, endpoint: str | None, headers: Mapping[str, str]) -> None:
        if endpoint and not (url := urlsplit(endpoint)).path.strip("/"):
            endpoint = url._replace(path="/v1/traces").geturl()
        self._connection = _Connection()
        self._exporter = OTLPSpanExporter(endpoint, headers=headers, session=self._connection)
        self._waiting: collections.deque[ReadableSpan] = collections.deque(maxlen=_WAITING)
        self._added = self._settled = self._delivered = 0  # settled: delivered or given up
        self._closing = threading.Event()

    def send(self, spans: list[ReadableSpan]) -> int:
        """Wait for them to arrive, or for the first batch that does not. Gives the number that did."""
        for start in range(0, len(spans), _BATCH):
            if self._exporter.export(spans[start : start + _BATCH]) is not SpanExportResult.SUCCESS:
                return start
        return len(spans)

    def start(self) -> None:
        """Send in the background what `add` is given."""
        threading.Thread(target=self._work, name="telemetry", daemon=True).start()

    def add(self, span: ReadableSpan) -> None:
        self._waiting.append(span)
        self._added += 1

    async def close(self, grace: float) -> int:
        """Gives the number of spans that did not arrive. The time that a collector has been silent counts as waited."""
        deadline = min(self._connection.silent_since, time.monotonic()) + grace
        self._closing.set()
        while self._settled < self._added and not self._connection.is_down and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        self._exporter.shutdown()  # type: ignore[no-untyped-call]
        return self._added - self._delivered

    def _work(self) -> None:
        self._exporter.export([])  # opens the connection, and shows long before the exit whether anyone is there
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_GATHER_SECONDS)
            added = self._added
            while count := min(_BATCH, len(self._waiting)):
                self._delivered += self.send([self._waiting.popleft() for _ in range(count)])
            self._settled = added
