"""Server-sent events, split on bytes so that no Unicode line separator can cut one."""

from dshconf.models.base import ModelError

MAX_EVENT = 64 << 20
MAX_STREAM = 1 << 30  # several times the longest reply that any model may give
_ERROR = (b"error:", b"event: error\n", b"event:error\n", b'{"error"')  # how an event that reports one begins


class EventSplitter:
    """A parser of one stream. Feed it chunks to get the data of each complete event."""

    def __init__(self) -> None:
        self._pending = bytearray()  # the event that is not complete yet
        self._after_cr = False
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes. Providers repeat its name inside, unless it is an error."""
        self._size += len(chunk)
        if self._size > MAX_STREAM:
            raise ModelError("refused", f"the model's stream is over {MAX_STREAM >> 20} MB; set model.max_tokens")
        if chunk:
            after_cr, self._after_cr = self._after_cr, chunk.endswith(b"\r")
            chunk = chunk.removeprefix(b"\n") if after_cr else chunk
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(len(self._pending) - 1, 0)
        self._pending += chunk
        if (end := self._pending.rfind(b"\n\n", searched)) < 0:
            if len(self._pending) > MAX_EVENT:
                raise ModelError("refused", f"one event of the model's stream is over {MAX_EVENT >> 20} MB")
            return []
        events = bytes(self._pending[:end]).removeprefix(b"\xef\xbb\xbf").split(b"\n\n")
        del self._pending[: end + 2]
        return [data for event in events if (data := _data(event)) and not data.isspace()]

    def end(self) -> list[bytes]:
        """The last event, if it looks whole and lacks only the blank line after it."""
        return self.feed(b"\n\n\n") if self._pending.rstrip().endswith((b"}", b"[DONE]")) else []


def _data(event: bytes) -> bytes:
    if event[:6] == b"data: " and b"\n" not in event:
        return event[6:]
    data = b"\n".join(line[5:].removeprefix(b" ") for line in event.split(b"\n") if line[:5] == b"data:")
    if not event.startswith(_ERROR):
        return data
    data = data or event.removeprefix(b"error:")  # llama.cpp had a field of its own, and proxies pass on a bare body
    return data if b'"error":' in data else b'{"error":%s}' % data
