"""The seam through which the agent reaches a person: a terminal, a browser, an editor or the user's own class."""

from __future__ import annotations

from typing import Literal, Protocol, cast, get_args

import attrs

from dshconf.kernel import Action, Context
from dshconf.permissions.saved import SavedGrant
from dshconf.session.config import Config
from dshconf.session.events import ApprovalAsked, ApprovalDecided
from dshconf.session.log import Log
from dshconf.util.errors import ConfigError

# always: this same action, for as long as the agent is mounted. project: in every later session there as well.
Verdict = Literal["once", "always", "project", "no"]


@attrs.frozen
class Approval:
    """A request for permission to do one thing."""

    call: str  # the tool call's id
    action: str  # what would be done, in full: a command, a path to write, an address, a plan
    reason: str  # why it needs approval
    diff: str = ""  # the change to files that it would make, as a unified diff
    folder: str = ""  # where a command would run, if that is not the workspace
    once_only: bool = attrs.field(default=False, eq=False)  # a confirmation, such as of a rewind, is never remembered

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """The answers to offer."""
        return ("once", "no") if self.once_only else get_args(Verdict)

    @property
    def explanation(self) -> str:
        """What a front end shows beside the action."""
        return f"{self.reason} It runs in {self.folder}." if self.folder else self.reason

    @property
    def grant(self) -> str:
        """What `always` covers: the same command in another folder is another action."""
        return f"{self.folder}\0{self.action}" if self.folder else self.action


@attrs.frozen
class Question:
    """A question from the model, for an `Asker` to put to the user."""

    call: str
    text: str
    options: tuple[str, ...] = ()  # suggestions; any text is an answer


@attrs.frozen
class Decide(Action[ApprovalDecided]):
    """Getting a decision on a request that no earlier one covers. A wrapper may log and return its own."""

    request: Approval


class Approver(Protocol):
    """The service that decides whether an action may go ahead."""

    async def approve(self, request: Approval) -> Verdict: ...


class Asker(Protocol):
    """The service that gets the user's answer to a question."""

    async def ask(self, question: Question) -> str | None:
        """None if the user declines to answer."""


class Grants(set[str]):
    """The actions that were allowed for always."""

    def __init__(self) -> None:
        super().__init__()
        self.once: dict[Approval, ApprovalDecided] = {}  # logged answers to requests that outlived their process

    def mount(self, ctx: Context) -> None:
        self._ctx = ctx
        ctx.provide(Grants, self)

    def remember(self, request: Approval, verdict: str) -> None:
        if verdict not in request.verdicts:
            return
        if verdict == "always":
            self.add(request.grant)
        elif verdict == "project":
            SavedGrant.of(self._ctx.need(Config), request.action, request.folder).save()

    def is_saved(self, request: Approval) -> bool:
        """Never in a trial, whose score must not depend on who runs the sweep."""
        config = self._ctx.get(Config)
        if not config or "trial" in config.tree:
            return False
        return SavedGrant.of(config, request.action, request.folder).path.exists()


class UnstartedCalls(set[str]):
    """The ids of the calls that the toolbox has taken on, and whose tools have not begun."""


def verdict_of(answer: str) -> Verdict:
    if answer not in get_args(Verdict):
        raise ConfigError("the answer must be once, always, project or no")
    return cast(Verdict, answer)


async def approved(ctx: Context, request: Approval) -> ApprovalDecided:
    """Ask the approver and log the decision. With nobody to ask, deny at once."""
    log, grants = ctx.need(Log), ctx.need(Grants)
    if decision := grants.once.pop(request, None):
        return decision
    if not request.once_only and request.grant in grants:
        return log.append(ApprovalDecided(request.call, request.action, True, "earlier"))
    if not request.once_only and grants.is_saved(request):
        return log.append(ApprovalDecided(request.call, request.action, True, "saved for the project"))
    return await ctx.perform(Decide(request), lambda action: _ask(ctx, action.request))


async def _ask(ctx: Context, request: Approval) -> ApprovalDecided:
    log, approver = ctx.need(Log), ctx.get(Approver)
    if approver is None:
        return log.append(ApprovalDecided(request.call, request.action, False, "nobody"))
    before_start = request.call in (ctx.get(UnstartedCalls) or ())
    log.append(ApprovalAsked(**attrs.asdict(request), before_start=before_start))
    verdict = await approver.approve(request)
    ctx.need(Grants).remember(request, verdict)
    is_allowed = verdict in ("once", "always", "project")
    return log.append(ApprovalDecided(request.call, request.action, is_allowed, "approver"))
