"""`dshconf replay ID`: confirm each request of a session, or show the first that overrides would change."""

from __future__ import annotations

import difflib
import sys

import attrs
import msgspec

from dshconf.apps.base import Launch, run_async
from dshconf.apps.cli.replay.playback import Differs
from dshconf.apps.cli.replay.session import replay
from dshconf.session.past import StoredSession
from dshconf.session.trust import refuse_foreign_code
from dshconf.util.text import print_json, printable


@attrs.frozen
class Replay:
    """The `replay` command, which checks that a session's requests come out the same."""

    compactors: list[str] = attrs.Factory(list)

    def run(self, launch: Launch) -> int:
        launch.operands("ID")
        overrides = list(launch.config.args)
        overrides.remove(launch.arguments[0])
        past = StoredSession.forked(launch.config["fork"])
        refuse_foreign_code(past.events)
        outcome = run_async(replay(past, launch.composer, overrides, self.compactors))
        differs, count = outcome.difference, outcome.requests
        if launch.config["output"] == "json":
            summary = {"session": past.path.stem, "identical": count, "untested": outcome.untested}
            summary |= {"step": differs and differs.step, "diff": differs and _diff(differs)}
            print_json(summary)
        elif differs:
            print(printable(f"The request of step {differs.step} differs:\n{_diff(differs)}"))
        else:
            print(f"{count} request{'s' * (count != 1)} replayed, all identical.")
            if outcome.untested:
                rows = printable(", ".join(outcome.untested))
                print(f"Not tested: what {rows} would do, as a replay runs no tool or plugin.", file=sys.stderr)
        return 1 if differs else 0


def _diff(differs: Differs) -> str:
    """Of the two bodies as indented JSON, with long texts broken at their own line ends."""
    old, new = (
        msgspec.json.format(body).decode().replace("\\n", "\\n\n").split("\n")
        for body in (differs.recorded, differs.replayed)
    )
    return "\n".join(difflib.unified_diff(old, new, "recorded", "replayed", lineterm=""))
