"""Adaptive sweeps against the full grid and plain successive halving, on seeded simulated rewards.

Each method sees the same 8 variants x 40 tasks x 5 trials, and is judged by the report's own verdicts.
"""

from __future__ import annotations

import argparse
import math
import random
from collections.abc import Callable
from statistics import fmean

from dshconf.experiments.adaptive import ROUNDS_SHARE, Dropping, Race, slots_of
from dshconf.experiments.report.summary import summarise
from dshconf.experiments.results import Adaptive, Drop, Manifest, Trial, Variant

VARIANTS = [f"v{number}" for number in range(8)]
TASKS, TRIALS = [f"t{number}" for number in range(40)], 5
SLOTS = slots_of(TASKS, TRIALS, 0)

Grid = dict[tuple[str, str, int], Trial]
Method = Callable[[Grid], dict[str, Drop] | None]


def simulated(seed: int, better: str | None, gain: float = 0.15, uneven: float = 0.0) -> Grid:
    """Tasks pass half the time on average. `uneven` is the share on which a variant has a chance of its own."""
    rng, grid = random.Random(seed), {}
    for task in TASKS:
        usual = rng.betavariate(2, 2)
        for name in VARIANTS:
            chance = rng.betavariate(2, 2) if rng.random() < uneven else usual
            chance += 2 * gain * (1 - chance) * (name == better)
            for number in range(1, TRIALS + 1):
                reward = float(rng.random() < chance)
                grid[name, task, number] = Trial(
                    variant=name, task=task, trial=number, status="completed", reward=reward
                )
    return grid


def full(grid: Grid) -> None:
    return None


def adaptive(grid: Grid, rule: Dropping = Dropping()) -> dict[str, Drop]:  # noqa: B008
    race, rows = Race(rule=rule, variants=VARIANTS, slots=SLOTS), Grid()
    for names, slots in race.rounds(rows):
        rows |= {(name, *slot): grid[name, *slot] for name in names for slot in slots}
    return race.dropped


def halving(grid: Grid) -> dict[str, Drop]:
    """The baseline runs throughout. The worse half of the others go after each of the first three passes."""
    alive, dropped, chances = VARIANTS[1:], {}, round(3 / ROUNDS_SHARE)
    for done in (40, 80, 120):
        alive = sorted(alive, key=lambda name: -sum(grid[name, *slot].reward for slot in SLOTS[:done]))
        kept = math.ceil(len(alive) / 2)
        dropped |= dict.fromkeys(alive[kept:], Drop(after=done, leader=alive[0], behind=0.0, chances=chances))
        alive = alive[:kept]
    return dropped


def outcome(grid: Grid, method: Method, better: str | None) -> dict[str, float]:
    dropped = method(grid)
    ran = {name: dropped[name].after if dropped and name in dropped else len(SLOTS) for name in VARIANTS}
    trials = [grid[name, *slot] for name in VARIANTS for slot in SLOTS[: ran[name]]]
    manifest = Manifest(
        tasks=dict.fromkeys(TASKS, ""), trials=TRIALS, variants=[Variant(name=name) for name in VARIANTS],
        adaptive=None if dropped is None else Adaptive(plan="", dropped=dropped),
    )  # fmt: skip
    standings = summarise(manifest, trials).standings
    found = {each.variant.name: each.versus.verdict for each in standings[1:] if each.versus.found}
    true = dict.fromkeys(VARIANTS[1:], "worse") if better == VARIANTS[0] else {better: "better"}
    best = max(standings, key=lambda each: (not each.dropped, each.score.value))
    return {
        "found": any(true.get(name) == verdict for name, verdict in found.items()),
        "ranked first": best.variant.name == better,
        "false findings": any(true.get(name) != verdict for name, verdict in found.items()),
        "trials": len(trials) / len(grid),
    }


def rates(method: Method, runs: int, better: str | None, **world: float) -> dict[str, float]:
    outcomes = [outcome(simulated(seed, better, **world), method, better) for seed in range(runs)]
    means = {name: fmean(each[name] for each in outcomes) for name in outcomes[0]}
    return means | {"most trials": max(each["trials"] for each in outcomes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    worlds = {
        "one variant is 15 points better": ("v4", {}),
        "nothing differs": (None, {}),
        "the baseline is 15 points better": ("v0", {}),
        "equal, but good at different tasks": (None, {"uneven": 0.5}),
    }
    for title, (better, world) in worlds.items():
        print(title)
        for method in (full, halving, adaptive):
            figures = rates(method, runs, better, **world).items()
            print(f"  {method.__name__:9}", ", ".join(f"{name} {rate:.1%}" for name, rate in figures), flush=True)


if __name__ == "__main__":
    main()
