"""Events folded into what a reader sees. Every renderer draws this, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import attrs

from dshconf.session import events as log
from dshconf.session.history import Totals
from dshconf.transcript.entries import LATE_ENDINGS, Card, Entry, Message, Note, Reply, is_bookkeeping, note_for
from dshconf.transcript.wording import count, first_line, withheld

Subagents = Callable[[str], list[log.Event] | None]  # the events of a subagent's session, where they can be had


@attrs.define(eq=False)
class Block:
    """A step, or what lies between two. It is the unit that a live page redraws."""

    index: int  # in `Transcript.blocks`
    turn: int
    step: int  # 0 between steps
    time: float
    opens_turn: bool = False
    entries: list[Entry] = attrs.Factory(list)
    events: list[log.Event] = attrs.Factory(list)
    reply: log.AssistantMessage | None = None
    summarised: bool = False  # later requests hold a summary in place of the reply and its results
    spent: dict[str, tuple[int, int, log.Usage]] = attrs.Factory(dict)  # by source: its entry's index, requests, tokens

    @property
    def cards(self) -> list[Card]:
        return [entry for entry in self.entries if isinstance(entry, Card)]

    @property
    def model_seconds(self) -> float | None:
        """The wait for the reply, retries included."""
        return max(self.reply.time - self.time, 0.0) if self.reply else None


@attrs.define
class Transcript(Totals):
    """A session as blocks, with its totals. Add events to it one by one to follow a live log."""

    is_trial: bool = False  # then it is not for the agent to say that the task is done
    id: str = ""
    parent: log.Parent | None = None
    title: str = ""
    model: str = ""
    started: float = 0.0
    status: str = "empty"  # of the last turn; "unfinished" until it ends
    turns: int = 0
    steps: int = 0
    model_seconds: float = 0.0
    tool_seconds: float = 0.0
    blocks: list[Block] = attrs.Factory(list)
    _open: dict[str, tuple[Card, Block]] = attrs.Factory(dict)  # unanswered calls, by id
    _visible: dict[int, tuple[Message | Reply | Card, Block]] = attrs.Factory(dict)  # to the model, by seq
    _began: dict[str, float] = attrs.Factory(dict)  # when each unanswered nested call was made
    _clock: float = 0.0  # when the latest reply or result came

    @classmethod
    def of(cls, events: Iterable[log.Event], is_trial: bool = False) -> Transcript:
        transcript = cls(is_trial)
        for event in events:
            transcript.add(event)
        return transcript

    def between(self, first: int, last: int) -> list[Block]:
        """The steps from `first` to `last`, each with what leads up to it. The final step brings the ending too."""
        steps = [block for block in self.blocks if block.step]
        start = max((block.index + 1 for block in steps if block.step < first), default=0)
        stop = max((block.index + 1 for block in steps if block.step <= last), default=0)
        return self.blocks[start : stop if last < self.steps else None]

    def add(self, event: log.Event) -> list[Block]:
        """Fold in the next event. Returns the blocks that are new or have changed."""
        match event:
            case log.StepStart():
                self.steps = event.step
                return [self._begin(event, event.step)]
            case log.AssistantMessage():
                return [self._reply(event)]
            case log.NestedCall() if event.parent in self._open:
                parent, block = self._open[event.parent]
                parent.nested.append(card := Card.of(event.call))
                self._open[card.call.id], self._began[card.call.id] = (card, block), event.time
                block.events.append(event)
                return [block]
            case log.NestedResult() if event.call in self._open:
                card, block = self._open.pop(event.call)
                card.result, card.seconds = event, max(event.time - self._began.pop(event.call, event.time), 0.0)
                block.events.append(event)
                return [block]
            case log.ToolResult():
                return [self._result(event)]
            case log.SubagentStart():
                return self._subagent(event)
            case _ if is_bookkeeping(event):
                return []
            case log.SessionStart():
                self.id, self.parent, self.started = event.id, event.parent, event.time
                self.model = str((event.config.get("model") or {}).get("name") or "")
                return []
            case log.TurnStart():
                self.turns, self.status = event.turn, "unfinished"
                return [self._begin(event, 0)]
            case log.ApprovalAsked() | log.ApprovalDecided() if event.call in self._open:
                card, block = self._open[event.call]
                card.approvals.append(note_for(event))
                block.events.append(event)
                return [block]
            case log.Pruned() | log.Summary():
                return self._compaction(event)
            case log.UserMessage():
                if event.source == "user":
                    self.title = self.title or first_line(event.text, 100) or "Image" * bool(event.images)
                message = Message(event)
                self._visible[event.seq] = message, (block := self._put(event, message))
                return [block]
            case log.Spend():
                return [self._spend(event)]
            case log.TurnEnd():
                return self._end(event)
        return [self._put(event, note_for(event))]

    def _begin(self, event: log.Event, step: int) -> Block:
        self.blocks.append(Block(len(self.blocks), self.turns, step, event.time, isinstance(event, log.TurnStart)))
        return self.blocks[-1]

    def _put(self, event: log.Event, *entries: Entry) -> Block:
        """Add to the latest block, unless that is a step which is over."""
        block = self.blocks[-1] if self.blocks else self._begin(event, 0)
        is_over = block.reply and not self._open and not isinstance(event, log.Extension | log.Spend | log.ToolResult)
        if is_over or (block.step and isinstance(event, log.TurnEnd)):
            block = self._begin(event, 0)
        block.entries += entries
        if not isinstance(event, log.ConfigChange):  # a transcript gets shared, and the config is the user's own
            block.events.append(event)
        return block

    def _reply(self, event: log.AssistantMessage) -> Block:
        reply, cards = Reply(event), [Card.of(call) for call in event.calls]
        block = self._put(event, reply, *cards)
        block.reply, self._clock, self.model = event, event.time, event.served or self.model
        self.model_seconds += block.model_seconds or 0.0
        self._open = {card.call.id: (card, block) for card in cards}
        self._visible[event.seq] = reply, block
        self.count(event)
        return block

    def _result(self, event: log.ToolResult) -> Block:
        if event.call not in self._open:
            return self._put(event, Note(event.seq, "result", f"for the unknown call {event.call}", event.text, "warn"))
        card, block = self._visible[event.seq] = self._open.pop(event.call)
        card.result, card.seconds, self._clock = event, max(event.time - self._clock, 0.0), event.time
        self.tool_seconds += card.seconds
        block.events.append(event)
        return block

    def _subagent(self, event: log.SubagentStart) -> list[Block]:
        """One in the background may start after its call has returned."""
        for block in reversed(self.blocks):
            for card in (card for outer in block.cards for card in outer.with_nested() if card.call.id == event.call):
                card.subagent = event.session
                return [block]
        return []

    def _spend(self, event: log.Spend) -> Block:
        """A block has one note for each source, however many requests it makes."""
        self.count(event)
        block = self._put(event)
        index, requests, usage = block.spent.get(event.source, (len(block.entries), 0, log.Usage()))
        block.spent[event.source] = _, requests, usage = index, requests + 1, usage + event.usage
        note = note_for(log.Spend(event.source, usage, seq=event.seq))
        title = f"{note.title}, in {requests:,} requests" if requests > 1 else note.title
        block.entries[index : index + 1] = [attrs.evolve(note, title=title)]
        return block

    def _end(self, event: log.TurnEnd) -> list[Block]:
        self.status = event.status
        self._open.clear()
        late = self.blocks[-1:] if event.cause in LATE_ENDINGS else []
        for card in (card for block in late for outer in block.cards for card in outer.with_nested()):
            if card.result and card.result.is_error and event.time - card.result.time < 1:  # answered only just now
                counted = 0.0 if isinstance(card.result, log.NestedResult) else card.seconds or 0.0
                self.tool_seconds, card.seconds = self.tool_seconds - counted, None
        note = note_for(event)
        if self.is_trial and event.status == "completed":
            note = Note(event.seq, "ended", "the agent gave its answer")
        return list(dict.fromkeys([*late, self._put(event, note)]))

    def _compaction(self, event: log.Pruned | log.Summary) -> list[Block]:
        if isinstance(event, log.Summary):
            hit = [self._visible.pop(seq) for seq in list(self._visible) if seq <= event.through]
            for entry, block in hit:
                if isinstance(entry, Message):
                    entry.dropped = "summarised"
                else:
                    block.summarised = True
            title, body = f"a summary replaced {count(len(hit), 'message')}", event.text
        else:
            hit = [self._visible[seq] for seq in event.texts if seq in self._visible]
            for entry, _ in hit:
                if isinstance(entry, Message):
                    entry.dropped = "pruned"
                elif isinstance(entry, Card) and entry.result:
                    entry.pruned = event.texts[entry.result.seq]
            title, body = f"{count(len(hit), 'result')} shortened", ""
        label = "compaction"
        if isinstance(event, log.Withheld):
            label, title, body = "rejected", withheld(event), event.reason
        if steps := sorted({block.step for _, block in hit if block.step}):
            title += f", in step {steps[0]}" if len(steps) == 1 else f", in steps {steps[0]} to {steps[-1]}"
        note = Note(event.seq, label, title, body, "warn")
        return list(dict.fromkeys([*(block for _, block in hit), self._put(event, note)]))
