"""A denied call never runs, an allowed one runs as shown or says that it did not, and every answer is logged."""

import collections
import contextlib
import itertools
import random

import pytest
from approving import Person, converse
from scripted import Reply, bash, call, editor

import dshconf
from dshconf.apps.conversation.driver import Conversation
from dshconf.apps.conversation.front_end import FrontEnd
from dshconf.permissions.approval import Approver
from dshconf.session.events import ApprovalDecided, AssistantMessage, ToolResult, select

ASKING = ["plugins.rules.ask=[{command: touch}]", "+tools=[subagent]"]


class Terminal(FrontEnd):
    """Takes a session over as the chat does: it has the waiting requests put to it again."""

    def __init__(self, composer, decide):
        self.conversation, self.decide = Conversation(composer, self), decide

    def mount(self, ctx):
        ctx.provide(Approver, self)

    async def approve(self, request):
        return self.decide(request.action)


class Session:
    """One random history of a session, beside what the user was shown and what they answered."""

    def __init__(self, seed, opener, server, workspace):
        self.random, self.opener, self.server, self.workspace = random.Random(seed), opener, server, workspace
        self.names = (f"made-{seed}-{number}" for number in itertools.count())
        self.folders, self.answers = {}, []  # where each command was meant to run; (command, allowed)
        self.shell = None, workspace  # the agent that the shell belongs to, and its folder
        self.seen = collections.Counter()

    @property
    def conversation(self):
        return self.live.conversation

    def decide(self, action):
        verdict = self.random.choice(["once", "once", "always", "no", "no"])
        self.answers.append((action, verdict != "no"))
        return verdict

    async def ask(self):
        if self.conversation.in_turn:
            return
        steps, agent = [], self.conversation.agent
        folder = self.shell[1] if self.shell[0] is agent else self.workspace
        if self.random.random() < 0.4:
            steps.append(bash(f"cd {(folder := self.workspace / self.random.choice('ab'))}"))
        self.shell = agent, folder
        shape = self.random.choice(["one", "two", "then unasked", "after a subagent", "in a subagent"])
        first, second = (f"touch {name}; echo ran >> {name}" for name in itertools.islice(self.names, 2))
        if shape == "in a subagent":
            self.folders[first] = self.workspace
            steps += [call("subagent", task="make it"), bash(first)]
        else:
            commands = {"two": [first, second], "then unasked": [first, second.partition("; ")[2]]}.get(shape, [first])
            self.folders |= dict.fromkeys(commands, folder)
            calls = [("bash", {"command": command}) for command in commands]
            before = call("subagent", task="look").calls * (shape == "after a subagent")
            steps += [Reply(calls=before + calls), *["looked"] * len(before)]
        self.server.steps[:] = steps
        await self.conversation.submit("go")

    async def answer(self):
        for request in [*self.live.requests, *self.conversation.unanswered][:1]:
            self.seen["answered later"] += not self.conversation.in_turn
            await self.live.answer(request.id, self.decide(request.text))

    async def restart(self):
        await self.conversation.close()
        self.live = await self.opener(f"resume={self.id}")

    async def crash(self):
        path = self.conversation.agent.log.path
        written = path.read_bytes()
        await self.conversation.close()
        path.write_bytes(written)
        self.live = await self.opener(f"resume={self.id}")

    async def hand_over(self):
        await self.conversation.close()
        terminal = await self.opener(f"resume={self.id}", front_end=Terminal(self.opener.composer, self.decide))
        if terminal.conversation.unanswered:
            self.seen["answered in a terminal"] += 1
            await terminal.conversation.submit("")
            await terminal.conversation.finished()
        await terminal.conversation.close()
        self.live = await self.opener(f"resume={self.id}")

    async def change_settings(self):
        line = self.random.choice(["/model other", "/permissions full-access", "/permissions workspace-write"])
        with contextlib.suppress(dshconf.ConfigError):  # in the middle of a turn
            await self.conversation.submit(line)

    async def stop(self):
        self.conversation.cancel()
        await self.conversation.finished()

    async def play(self, overrides):
        self.live = await self.opener(*overrides, *ASKING)
        self.id = self.live.id
        for _ in range(12):
            if self.live.requests:
                moves = [self.answer, self.restart, self.crash, self.restart, self.hand_over]
            else:
                moves = [self.answer] * 5 if self.conversation.unanswered else [self.ask] * 12
            await self.random.choice([*moves * 2, self.ask, self.change_settings, self.change_settings, self.stop])()
            await self.opener.until(lambda: self.live.requests or not self.conversation.busy)
            assert not self.live.problem
        self.events = self.conversation.agent.log.events
        await self.conversation.close()

    def check(self):
        decisions = [(one.action, one.allowed) for one in select(self.events, ApprovalDecided) if one.by == "approver"]
        assert decisions == self.answers
        assert len(dict(self.answers)) == len(self.answers)
        results = {result.call: result for result in select(self.events, ToolResult)}
        calls = [one for reply in select(self.events, AssistantMessage) for one in reply.calls]
        for command, folder in self.folders.items():
            made = {path.parent: path.read_text() for path in self.workspace.rglob(command.split()[-1])}
            allowed = dict(self.answers).get(command, not command.startswith("touch"))
            assert made in ([{}, {folder: "ran\n"}] if allowed else [{}]), command
            if allowed and not made and command.startswith("touch"):
                call_id = next(one.call for one in select(self.events, ApprovalDecided) if one.action == command)
                assert results[call_id].is_error and (
                    "did not run" in (text := results[call_id].text) or "not done" in text
                )
                self.seen["allowed, and not run"] += 1
        assert all(one.id in results for one in calls[:-3])


def test_over_random_sequences_of_ask_restart_hand_over_settings_change_and_answer(opener, server, minimal, workspace):
    server.fallback, seen = "done", collections.Counter()
    for name in "ab":
        (workspace / name).mkdir()

    async def test():
        for seed in range(12):
            await (session := Session(seed, opener, server, workspace)).play(minimal)
            session.check()
            seen.update(session.seen)

    opener.run(test)
    assert min(seen[kind] for kind in ("answered later", "answered in a terminal", "allowed, and not run")) > 2, seen


def test_after_a_restart_a_call_runs_where_nothing_that_it_relied_on_is_lost(opener, server, minimal, workspace):
    (workspace / "notes").write_text("read me")
    both = Reply(calls=[*bash("touch first").calls, *bash("echo > second").calls])
    server.script(editor("view", "notes"), both, "done", editor("create", "third", file_text="3"), "done")

    async def test():
        live = await opener(*minimal, "plugins.rules.ask=[{command: touch}, {path: third}]")
        for _ in range(2):
            await live.conversation.submit("go")
            await opener.until(lambda live=live: live.requests)
            await live.conversation.close()
            live = await opener(f"resume={live.id}")
            await live.answer(live.conversation.unanswered[0].id, "once")
            assert (await live.conversation.finished()).text == "done"

    opener.run(test)
    assert sorted(path.name for path in workspace.iterdir()) == ["first", "notes", "second", "third"]
    assert b"the shell is new" not in server.requests[2].body


def test_an_approval_names_its_folder_and_always_holds_only_there(server, minimal, workspace):
    (workspace / "other").mkdir()
    steps = map(bash, ["cd other", "touch it", "touch it", "cd ..", "touch it"])
    converse(server, [*minimal, *ASKING], *steps, person=(person := Person("always", "no")))
    assert [request.folder for request in person.asked] == [str(workspace / "other"), ""]
    assert person.asked[0].explanation.endswith(f"It runs in {workspace}/other.")
    assert list(workspace.rglob("it")) == [workspace / "other/it"]


@pytest.mark.parametrize(
    ("earlier", "command", "made"),
    [
        ("ls 2>&1 && echo x > y", "touch it", ["it"]),
        ("cd other && ls", "touch it", ["other/it"]),
        ("export NAME=x", "touch it", []),
        (". ./settings", "touch it", []),
        ("for name in other; do :; done", "touch ./$name/it", []),
        ("cd $TMPDIR", "touch it", []),
    ],
)
def test_after_a_restart_a_command_runs_in_its_folder_unless_the_shell_held_more(
    opener, server, minimal, workspace, earlier, command, made
):
    (workspace / "other").mkdir()
    server.script(bash(earlier), bash(command), bash("pwd"), "done")

    async def test():
        live = await opener(*minimal, *ASKING, "plugins.rules.deny=[{path: secret}]")
        await live.conversation.submit("go")
        await opener.until(lambda: live.requests)
        await live.conversation.close()
        live = await opener(f"resume={live.id}")
        await live.answer(live.conversation.unanswered[0].id, "once")
        await live.conversation.finished()

    opener.run(test)
    assert [str(path.relative_to(workspace)) for path in workspace.rglob("it")] == made
    assert ("did not run" in server.results[1], server.results[2]) == (not made, str(workspace))
