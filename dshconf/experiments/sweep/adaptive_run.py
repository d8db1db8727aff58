"""An adaptive sweep on the engine: its rounds, and its decisions in the manifest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import msgspec

from dshconf.experiments.adaptive import Race, Slot
from dshconf.experiments.results import Adaptive
from dshconf.experiments.sweep.ledger import Ledger
from dshconf.experiments.sweep.progress import Progress
from dshconf.experiments.sweep.variants import short_hash


def run_race(
    race: Race, ledger: Ledger, progress: Progress, run: Callable[[Sequence[str], Sequence[Slot]], object]
) -> None:
    """Stored decisions stand while the plan is the same, even if a trial that had met an error now has a score."""
    plan = short_hash(msgspec.json.encode([race.variants, race.slots, attrs.asdict(race.rule), race.gate]))
    if (stored := ledger.manifest.adaptive) and stored.plan == plan:
        race.decided, race.dropped = stored.decided, dict(stored.dropped)
    absent = {name: drop for name, drop in stored.dropped.items() if name not in race.variants} if stored else {}
    titles = {variant.name: variant.title for variant in ledger.manifest.variants}
    told = set(race.dropped)

    def store() -> None:
        ledger.update(adaptive=Adaptive(plan=plan, decided=race.decided, dropped=absent | race.dropped))
        for name in [name for name in race.dropped if name not in told]:
            progress.say(f"No more trials for {titles[name]}, after {race.dropped[name].after:,}")
            told.add(name)

    for names, slots in race.rounds(ledger.rows):
        store()
        most = sum(race.dropped[name].after if name in race.dropped else len(race.slots) for name in race.variants)
        progress.total = most - len(names) * len(slots)  # the scheduler adds this round's
        run(names, slots)
    store()
    progress.total = progress.done


def forget_if_whole(ledger: Ledger) -> None:
    """A sweep whose dropped variants have caught up is an ordinary one."""
    manifest = ledger.manifest
    if manifest.adaptive and len(ledger.rows) >= len(manifest.variants) * len(manifest.tasks) * manifest.trials:
        ledger.update(adaptive=None)
