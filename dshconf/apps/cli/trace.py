"""`dshconf trace ID`: a stored session, sent to an OpenTelemetry collector."""

from __future__ import annotations

from pathlib import Path

import attrs

from dshconf.apps.base import Launch
from dshconf.session import codec, store
from dshconf.session.events import Event, SessionStart, select


@attrs.frozen
class Trace:
    """The settings are this command line's. What the session was recorded with has no say."""

    endpoint: str | None
    content: bool | None

    def run(self, launch: Launch) -> int:
        (reference,) = launch.operands("ID")
        config = launch.config
        events = codec.read(path := store.find(reference, config["workspace"], config["worktree"]))
        if "telemetry" not in config["plugins"]:
            config = launch.composer.compose([*config.args, "+bundle=[telemetry]"])
        given = {f"plugins.telemetry.{name}": value for name, value in attrs.asdict(self).items() if value is not None}
        telemetry = launch.composer.build(config.changed(given), "plugins.telemetry")
        count = telemetry.send_stored(events, _ancestors(events, path.parent))
        print(f"{count} span{'s' * (count != 1)} sent.")
        return 0


def _ancestors(events: list[Event], folder: Path) -> list[list[Event]]:
    """The logs above a subagent's that still lie beside it, the topmost first."""
    found: dict[Path, list[Event]] = {}
    while (parent := next(select(events, SessionStart)).parent) and parent.relation == "subagent":
        if (path := folder / f"{Path(parent.session).name}.jsonl") in found or not path.is_file():
            break
        events = found[path] = codec.read(path)
    return [*reversed(found.values())]
