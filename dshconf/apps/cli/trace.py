"""`dshconf trace ID`: a stored session, sent to an OpenTelemetry collector."""

from __future__ import annotations

import attrs

from dshconf.apps.base import Launch
from dshconf.session import codec, store


@attrs.frozen
class Trace:
    """The settings are this command line's. What the session was recorded with has no say."""

    endpoint: str | None
    content: bool | None

    def run(self, launch: Launch) -> int:
        (reference,) = launch.operands("ID")
        config = launch.config
        events = codec.read(store.find(reference, config["workspace"]))
        if "telemetry" not in config["plugins"]:
            config = launch.composer.compose([*config.args, "+bundle=[telemetry]"])
        given = {f"plugins.telemetry.{name}": value for name, value in attrs.asdict(self).items() if value is not None}
        count = launch.composer.build(config.changed(given), "plugins.telemetry").send_stored(events)
        print(f"{count} span{'s' * (count != 1)} sent.")
        return 0
