"""A scripted chat-completions server on loopback. It is the only thing that the tests fake."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_cache_hit_tokens": 60}
OWN_TIMEOUT = "+tools.bash.parameters.timeout=Seconds."
HANG = object()  # a piece of a Raw reply: wait until the server stops


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments as a dict or as raw text)
    reasoning: str = ""
    finish: str = ""
    usage: dict = field(default_factory=lambda: USAGE)

    def pieces(self, number):
        deltas = [{"reasoning_content": self.reasoning}, {"content": self.text}]
        for index, (name, arguments) in enumerate(self.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            head = {"index": index, "id": f"call_{number}_{index}", "function": {"name": name, "arguments": text[:5]}}
            deltas += [{"tool_calls": [head]}, {"tool_calls": [{"index": index, "function": {"arguments": text[5:]}}]}]
        finish = self.finish or ("tool_calls" if self.calls else "stop")
        return [*map(chunk, deltas), chunk({}, finish, usage=self.usage), DONE]


@dataclass
class Raw:
    """Any response. A piece is bytes, seconds to pause, an Event to wait for, or HANG."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False  # close the connection without ending the response


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


DONE = b"data: [DONE]\n\n"


def chunk(delta, finish=None, **more):
    event = {"model": "served-model", "choices": [{"delta": delta, "finish_reason": finish}], **more}
    return f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def call(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


def bash(command):
    return call("bash", command=command)


def briefly(command, seconds):
    """A command with a timeout of its own, so that no other has to beat it. It needs the override `OWN_TIMEOUT`."""
    return call("bash", command=command, timeout=seconds)


def editor(command, path, **arguments):
    return call("str_replace_editor", command=command, path=str(path), **arguments)


def failure(status, message="scripted failure", **headers):
    return Raw([json.dumps({"error": {"message": message}}).encode()], status, headers)


def violation(body):
    """What a strict provider would reject in a chat-completions request, or None."""
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return "a tool message does not answer the next open call"
        elif waiting:
            return "a tool call has no result"
        if message["content"] is None or "\0" in str(message["content"]):
            return "content is null or holds a NUL"
        for made in message.get("tool_calls", []):
            waiting.append(made["id"])
            try:
                json.loads(made["function"]["arguments"]).keys()
            except (ValueError, AttributeError):
                return "arguments are not a JSON object"
    return "a tool call has no result" if waiting else None


class ModelServer(ThreadingHTTPServer):
    """Plays one step a request: text, a Reply, a Raw, or a function from the Received request to one of those."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.steps = [], []
        self.fallback = failure(400, "the script has ended")  # played once the steps run out
        self.pages = {}  # the JSON that a GET gives, by path
        self.connections = 0
        self.stopped, self.lock = threading.Event(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self.steps += steps

    @property
    def results(self):
        """The tool results in the newest request."""
        return [message["content"] for message in self.requests[-1].json["messages"] if message["role"] == "tool"]

    def answer(self, request):
        if request.path.endswith("/chat/completions") and (problem := violation(request.json)):
            return failure(400, problem)
        with self.lock:
            self.requests.append(request)
            number, step = len(self.requests), self.steps.pop(0) if self.steps else self.fallback
        step = step(request) if callable(step) else step
        step = Reply(step) if isinstance(step, str) else step
        return Raw(step.pieces(number)) if isinstance(step, Reply) else step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path not in self.server.pages:
            return self.send_error(501)
        body = json.dumps(self.server.pages[self.path]).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        reply = self.server.answer(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.send_response(reply.status)
        for name, value in {
            "content-type": "text/event-stream",
            "transfer-encoding": "chunked",
            **reply.headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for piece in reply.pieces:
            if isinstance(piece, bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            elif isinstance(piece, threading.Event):
                piece.wait(300)
            else:
                self.server.stopped.wait(None if piece is HANG else piece)
        self.close_connection = reply.cut
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")
