"""A stdio MCP server written against the wire, so that it can behave as badly as real ones do.

Its words: `many`, `stubborn` (ignores the end of its input), `mute`, `odd` (names), `sloppy` (tools),
`child=COMMAND`, `mark=FILE`.
"""

import json
import os
import signal
import subprocess
import sys
import time

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SLOPPY = {
    "echo": {},
    "env": {"inputSchema": {}, "outputSchema": {"type": "array"}},
    "big": {"inputSchema": {"properties": {"size": "integer"}, "required": True}},
    "die": {"description": 7},
}
options = dict(word.partition("=")[::2] for word in sys.argv[1:])
names = ["echo", "notes.find", "notes_find", "x" * 80, "查找", "big", "die", "hang", "grow", "raw", "env", "refuse"]
names += [f"tool{number}" for number in range(500 * ("many" in options))]


def mark(text):
    if "mark" in options:
        with open(options["mark"], "a") as file:
            print(text, file=file)


def send(**message):
    line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
    sys.stdout.buffer.write(line.encode(errors="backslashreplace") + b"\n")
    sys.stdout.flush()


def listed(name):
    schema = {"type": "object", "anyOf": [{"properties": {"text": {"type": "string"}}}]}
    if "odd" in options:
        schema = {"type": "object", "properties": {"$filter": {"type": "string"}, "ids[]": {"type": "array"}}}
    if "sloppy" in options and name in SLOPPY:
        return {"name": name, **SLOPPY[name]}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": name == "echo"}}


def call(name, arguments, token):
    text = f"{name} got {json.dumps(arguments, ensure_ascii=False)}"
    if name == "die":
        os._exit(3)
    if "seconds" in arguments:
        for _ in range(int(arguments["seconds"] * 20)):
            time.sleep(0.05)
            progress = {"progressToken": token, "progress": time.time(), "message": "busy"}
            send(method="notifications/progress", params=progress)
    if "roots" in arguments:
        send(id="roots", method="roots/list")
        text = json.dumps([os.getcwd(), [root["uri"] for root in json.loads(input())["result"]["roots"]]])
    if "ask" in arguments:
        send(id="ask", method="elicitation/create", params=arguments["ask"])
        text = json.dumps(json.loads(input())["result"])
    if name == "raw":
        return arguments
    if name == "big":
        print("noise" * 100_000, file=sys.stderr, flush=True)
        text = "a" * arguments["size"] + "\u2028end\ud83d"
    if name == "env":
        text = json.dumps([os.environ.get(variable) for variable in arguments["names"]] + sys.argv[1:])
    if name == "grow":
        names[names.index("big")] = "grown"
        send(method="notifications/tools/list_changed")
    return {"content": [{"type": "text", "text": text}]}


def serve():
    signal.signal(signal.SIGTERM, lambda *_: mark("TERM"))
    mark("started")
    if "child" in options:
        subprocess.Popen(options["child"].split(), start_new_session=True)
    print("a banner that is not JSON", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request["method"], request.get("params") or {}
        if "id" not in request or "mute" in options or params.get("name") == "hang":
            mark(params.get("name") or method)
        elif method == "initialize":
            about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "raw", "version": "1"}}
            send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
        elif method == "tools/list":  # two pages, and the second names itself as the next
            page = names[5:] if params.get("cursor") else names[:5]
            send(id=request["id"], result={"tools": [*map(listed, page)], "nextCursor": "more"})
        elif method == "tools/call" and params["name"] != "refuse":
            token = params.get("_meta", {}).get("progressToken")
            send(id=request["id"], result=call(params["name"], params.get("arguments") or {}, token))
        else:
            send(id=request["id"], error={"code": -32601, "message": "not here"})
    mark("EOF")
    while "stubborn" in options:
        time.sleep(1)


if __name__ == "__main__":
    serve()
