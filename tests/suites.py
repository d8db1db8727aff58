"""Small suites, and a scripted agent that does what their instructions spell out."""

import json

from scripted import bash


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def add_task(suite, name, command="touch done", test="test -e done", **files):
    base = {"instruction.md": command, "tests/test.sh": test, "workspace/start.txt": name}
    return write(suite / name, base | files)


def messages(request, role):
    return [message["content"] for message in request.json["messages"] if message["role"] == role]


def obey(request):
    """Run the instruction as a command, then finish."""
    return "done" if messages(request, "tool") else bash(messages(request, "user")[0])


def rows(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def rewards(out):
    return {row["task"]: row["reward"] for row in rows(out)}


def every_result(server):
    """The tool results of all trials."""
    return [text for request in server.requests for text in messages(request, "tool")]
