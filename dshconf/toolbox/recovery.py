"""What the log alone can tell about the calls that a crash left open."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from dshconf.session.events import ApprovalAsked, ApprovalDecided, AssistantMessage, Call
from dshconf.session.log import Log


def never_started(log: Log, overlaps: Callable[[Call], bool]) -> set[str]:
    """The ids of the open calls that came after one which had no result yet, or that waited to be approved."""
    calls = list(log.history.open_calls.values())
    under_way = max(len(list(itertools.takewhile(overlaps, calls))), 1)
    approvals: dict[str, ApprovalAsked | ApprovalDecided] = {}
    for event in itertools.takewhile(lambda event: not isinstance(event, AssistantMessage), reversed(log.events)):
        if isinstance(event, ApprovalAsked | ApprovalDecided):
            approvals.setdefault(event.call, event)
    asking = {call for call, last in approvals.items() if isinstance(last, ApprovalAsked) and last.before_start}
    return asking | {call.id for call in calls[under_way:]}
