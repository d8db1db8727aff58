"""What checkpoints add to the log."""

from typing import Literal

from dshconf.session.events import Event, EventDisplay


class Checkpoint(Event, tag="checkpoint/taken"):
    """The event that names a snapshot of the workspace, for rewinds and forks."""

    step: int  # how many steps had run
    tree: str  # git's id for the source files
    at: Literal["step", "turn", "between"]  # straight after that step, as a turn began, or at some other time
    whole: str = ""  # the same with the backups; release 0.1 had none, nor the fields below
    record: str = ""  # names the agent's changes since the checkpoint before, if it made any
    wide: bool = False  # it covers the whole repository, of which the workspace is a subfolder

    @property
    def files(self) -> str:
        return self.whole or self.tree

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)


class CheckpointFailed(Event, tag="checkpoint/failed"):
    """The event for a snapshot that could not be taken."""

    step: int
    error: str

    def event_display(self) -> EventDisplay:
        return EventDisplay("checkpoint", f"not taken: {self.error}", tone="warn", quiet=True)


class Rewound(Event, tag="checkpoint/rewound"):
    """The model has been told of this session's rewinds up to the `count`th."""

    session: str
    count: int

    def event_display(self) -> EventDisplay:
        return EventDisplay(hidden=True)
