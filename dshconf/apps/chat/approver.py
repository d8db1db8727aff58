"""Approvals, questions and a missing key, asked in the chat's dialogs."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable

import attrs

from dshconf.agent import Agent
from dshconf.apps.chat.dialogs import Dialog, Dialogs
from dshconf.apps.chat.view import View
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.parsing import command_in
from dshconf.apps.terminal import DIFF_STYLES, VERDICTS, with_escapes_shown
from dshconf.commands import Commands
from dshconf.kernel import Context
from dshconf.models.adapter import MissingKey
from dshconf.models.base import Model
from dshconf.permissions.approval import Approval, Approver, Asker, Question, Verdict
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, store_key

_CHILD = re.compile(r"subagent-(\d+)")  # the call of a subagent in the background
_SAID = {
    "once": "✓ Allowed",
    "always": "✓ Allowed from now on",
    "project": "✓ Allowed in this project; /allowed takes it back",
    "no": "✗ Denied",
}


@attrs.frozen
class ChatApprover:
    """The approver and asker of the chat. It also asks for a missing key."""

    conversation: Conversation
    dialogs: Dialogs
    view: View
    notify: Callable[[str], None]
    submit: Callable[[str], None]  # a line, as if it were typed at the prompt
    give_back: Callable[[str], None]  # to the input

    @property
    def agent(self) -> Agent:
        return self.conversation.agent

    def mount(self, ctx: Context) -> None:
        for service in (Approver, Asker):
            if not ctx.get(service):  # the config's own comes first
                ctx.provide(service, self)

    async def approve(self, request: Approval) -> Verdict:
        painter, card = self.view.painter, self.view.cards.get(request.call)
        choices = {"y": "Yes", "a": "Yes, and do not ask again for exactly this", "n": "No"}
        choices["p"] = "Yes, and never ask again for exactly this in this project"
        if request.once_only:
            del choices["a"], choices["p"]
        if card and card.fields == {"plan": request.action}:
            rows = [painter.span("Carry out this plan?", "bold yellow"), "", *painter.prose(request.action), ""]
            card.arguments = {}  # it has been read
        else:
            action = painter.text(with_escapes_shown(request.action), "", "  │ ")
            rows = [painter.span("Allow this?", "bold yellow"), *action]
            for line in with_escapes_shown(request.diff).splitlines():
                rows += painter.text(line, DIFF_STYLES.get(line[:1], "dim"), "  │ ")
        rows += painter.text(with_escapes_shown(request.explanation), "yellow", "  ")
        is_heard = self.conversation.in_turn or _CHILD.fullmatch(request.call)
        hint = "Pick one and press enter" + (", or type what to do instead." if is_heard else ".")
        self.notify("dshconf needs your approval")
        answer = await self.dialogs.ask(rows, Dialog(hint, choices, "n"))
        verdict = VERDICTS.get(answer.lower(), "no")
        if verdict != "no" and "a" not in choices:
            verdict = "once"
        self.view.write(painter.text(_SAID[verdict], "red" if verdict == "no" else "green", "  "))
        if verdict == "no" and answer.lower() not in ("n", "no"):
            await self._pass_on(answer, request)
        return verdict

    async def _pass_on(self, text: str, request: Approval) -> None:
        """What was typed in place of a choice is a command, or else an instruction for the agent that asked."""
        if text.startswith("/") and await command_in(self.agent.ctx, text):
            return self.submit(text)
        if child := _CHILD.fullmatch(request.call):
            with contextlib.suppress(ConfigError):  # it takes no messages
                return self.view.answer(
                    str(await self.agent.ctx.need(Commands).run(f"/subagents send {child[1]} {text}"))
                )
        if self.conversation.in_turn:
            return self.conversation.queue.add(text, (), steer=True)
        return self.give_back(text)

    async def ask(self, question: Question) -> str | None:
        options = {str(number): option for number, option in enumerate(question.options, 1)}
        hint = f"{'Pick one, or type' if options else 'Type'} an answer. Enter alone skips the question."
        rows = self.view.painter.text(question.text, "bold yellow")
        self.notify("dshconf has a question")
        answer = await self.dialogs.ask(rows, Dialog(hint, options))
        if (card := self.view.cards.get(question.call)) and card.fields.get("question") == question.text:
            card.arguments = {}  # it has been read
        return options.get(answer, answer) or None

    async def has_key(self) -> bool:
        """Asks for it if it is missing."""
        try:
            self.agent.ctx.need(Model).check()
        except MissingKey as missing:
            return await self._new_key(missing.variable, f"There is no API key in {missing.variable}.")
        return True

    async def replaces_key(self) -> bool:
        """After the provider refused a stored key."""
        variable = self.agent.config["model"].get("key_env")
        return bool(variable) and not os.environ.get(variable) and await self._new_key(variable, "The key was refused.")

    async def _new_key(self, variable: str, problem: str) -> bool:
        hint = f"Enter alone skips this; /model then picks another provider. The key is kept in {home() / 'keys.json'}."
        problem += f" Paste your key for {self.agent.config['model'].get('base_url', 'the model')}."
        while key := await self.dialogs.ask(self.view.painter.text(problem, "bold"), Dialog(hint, secret=True)):
            if key.isascii() and key.isprintable() and " " not in key and not key.startswith("/"):
                store_key(variable, key)
                self.view.say("The key is stored, and only your account can read it.", "green")
                return True
            problem = "That is not a key: a key is one word of ASCII. Paste it again."
        return False
