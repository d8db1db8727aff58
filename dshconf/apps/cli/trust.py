"""`dshconf sessions trust ID`: show the config of someone else's log, and accept it if the user agrees."""

from __future__ import annotations

import hashlib
import shlex
import sys
from pathlib import Path

import msgspec

from dshconf.apps.base import confirmed
from dshconf.session import codec, store, trust
from dshconf.util.errors import ConfigError
from dshconf.util.text import printable, printable_json


def review(path: Path, code: str = "") -> int:
    """`code` is what an earlier call printed below this very config. Returns the exit status."""
    if not (foreign := [event for event in trust.configs(codec.read(path)) if not trust.is_own(event)]):
        print("Its config is already trusted.")
        return 0
    expected = hashlib.sha256("".join(map(trust.digest, foreign)).encode()).hexdigest()[:16]
    if code and code != expected:
        raise ConfigError(f"{code} is not the code of this config; leave it out to see the config")
    if not code:
        for event in foreign:  # as JSON, in which no text can hide another
            shown = msgspec.json.format(msgspec.json.encode({"config": event.config, "folders": event.folders}))
            print(*map(printable_json, shown.split(b"\n")), sep="\n", flush=True)
        print("It can run code with your rights, and send your variables and files to any address.", file=sys.stderr)
        if not (sys.stdin and sys.stdin.isatty()):
            command = shlex.join(["dshconf", "sessions", "trust", store.name_of(path), expected])
            print(f"To accept it, run: {printable(command)}", file=sys.stderr)
            return 1
        if not confirmed("Accept it?"):
            return 1
    trust.accept(foreign)
    print("Accepted.")
    return 0
