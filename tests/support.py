"""Small helpers that many tests share."""

import contextlib
import os
import random
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
KEY = "sk-test-0123456789abcdef"


def unavailable(reason):
    """Skip on a user's machine; in CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not installed")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    """One below those that the system hands out, so that no other test's socket takes it before it is used."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_768)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def unique_sleep():
    """A long sleep whose command line no other test has."""
    return f"sleep 900.{int.from_bytes(os.urandom(4))}"


def running(command):
    """The ids of the live processes with exactly this command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().split(b"\0")[:-1] == command.encode().split():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found
