"""What the chat and a single task show and read alike on a terminal."""

from __future__ import annotations

from dshconf.agent import Agent
from dshconf.permissions.approval import Verdict
from dshconf.util.text import printable

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
VERDICTS: dict[str, Verdict] = {
    "y": "once",
    "yes": "once",
    "a": "always",
    "always": "always",
    "p": "project",
    "project": "project",
}


def origin(agent: Agent) -> str:
    return f"Resuming {agent.log.id}" if agent.config["resume"] else f"Forking {agent.config['fork']}"


def with_escapes_shown(text: str) -> str:
    """`printable` alone would drop an escape sequence, and with it a part of what is being approved."""
    return printable(text.replace("\x1b", r"\x1b"))
