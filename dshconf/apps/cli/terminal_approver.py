"""Approvals and questions on the controlling terminal, wherever the standard streams point."""

from __future__ import annotations

import asyncio
import contextlib
import os
import termios
import textwrap

import attrs

from dshconf.apps.terminal import VERDICTS, with_escapes_shown
from dshconf.kernel import Context
from dshconf.permissions.approval import Approval, Approver, Asker, Question, Verdict


@attrs.define(eq=False)
class TerminalApprover:
    """The approver and asker of a one-shot run. It stands back for the config's own, and in a background job."""

    device: str = "/dev/tty"
    _fd: int = attrs.field(init=False)
    _turn: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock)  # parallel calls ask one at a time

    def mount(self, ctx: Context) -> None:
        try:
            self._fd = os.open(self.device, os.O_RDWR | os.O_NOCTTY)
        except OSError:
            return
        ctx.effect(lambda: os.close(self._fd))
        if self.device == "/dev/tty" and os.tcgetpgrp(self._fd) != os.getpgrp():
            return
        for service in (Approver, Asker):
            if not ctx.get(service):
                ctx.provide(service, self)

    async def approve(self, request: Approval) -> Verdict:
        shown = "\n".join(filter(None, [request.action, request.diff.removesuffix("\n")]))
        action = textwrap.indent(with_escapes_shown(shown), "  │ ", lambda _: True)
        choices = "[y]es, [N]o" if request.once_only else "[y]es, [a]lways, always in this [p]roject, [N]o"
        answer = await self._prompt(f"\n{action}\n{with_escapes_shown(request.explanation)}\nAllow? {choices}: ")
        return VERDICTS.get(answer.lower(), "no")

    async def ask(self, question: Question) -> str | None:
        options = {str(number): option for number, option in enumerate(question.options, 1)}
        lines = [question.text, *(f"  {number}. {option}" for number, option in options.items())]
        answer = await self._prompt(with_escapes_shown("\n".join(["", *lines, "Answer (Enter to skip): "])))
        return options.get(answer, answer) or None

    async def _prompt(self, text: str) -> str:
        """One line, which is empty if the terminal is gone."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        await asyncio.sleep(0)  # the call's heading is printed first
        async with self._turn:
            try:
                termios.tcflush(self._fd, termios.TCIFLUSH)  # what was typed ahead is no answer
                with open(self._fd, "w", encoding="utf-8", errors="replace", closefd=False) as terminal:
                    terminal.write(f"\a{text}")
                loop.add_reader(self._fd, ready.set)
                await ready.wait()
                return os.read(self._fd, 65536).decode(errors="replace").strip()
            except asyncio.CancelledError:
                with contextlib.suppress(OSError):
                    os.write(self._fd, b"\n")
                raise
            except (OSError, termios.error):
                return ""
            finally:
                loop.remove_reader(self._fd)
