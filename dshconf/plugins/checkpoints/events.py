"""What checkpoints add to the log."""

from typing import Literal

from dshconf.session.events import Event, EventDisplay


class Checkpoint(Event, tag="checkpoint/taken"):
    step: int  # how many steps had run
    tree: str  # git's id for the files
    at: Literal["step", "turn"]  # straight after that step, or as a turn began

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class CheckpointFailed(Event, tag="checkpoint/failed"):
    step: int
    error: str

    def event_display(self) -> EventDisplay:
        return EventDisplay("checkpoint", f"none for the rest of this turn: {self.error}", tone="warn", quiet=True)


class Rewound(Event, tag="checkpoint/rewound"):
    """The model has been told of this session's rewinds up to the `count`th."""

    session: str
    count: int

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)
