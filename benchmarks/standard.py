"""The standard profile's start and step gap, beside the minimal profile's and pi's (which needs PEERS_DIR)."""

import dataclasses
import functools
import os
import sys

import race
from checkpoints import make_repository


def in_repository(*commands: str) -> race.Workload:
    """200 steps that take the commands in turn, among 4,000 tracked files."""
    return race.Workload(
        lambda h: [*(h.shell(commands[n % len(commands)].format(n)) for n in range(200)), h.finish()],
        race.step_figures, 3, b"value = ", functools.partial(make_repository, files=4000),
    )  # fmt: skip


def after_a_wait(harness: race.Harness) -> list[race.Step]:
    """The first reply takes half a second, as a real one does, which a harness can use to get ready."""
    return [dataclasses.replace(harness.shell("true"), wait=0.5), harness.finish()]


WORKLOADS = {
    "start": race.WORKLOADS["start"],
    "steps": race.WORKLOADS["steps"],
    "the first step after a wait": race.Workload(after_a_wait, race.step_figures, 5),
    "reading in a repository": in_repository("cat 0/0/1.py", "grep -rn 'value = {}$' 0/1", "ls 1 | head"),
    "writing in a repository": in_repository("sed -i '1s/$/{}/' 0/0/2.py && head -2 0/0/2.py"),
}


def with_profile(profile: str, setup: race.Setup) -> race.Launch:
    argv, env = race.dshconf(setup)
    return [*argv, f"profile={profile}"], env  # a later override wins


def main() -> None:
    names = ["minimal", "standard"]
    for name in names:
        race.HARNESSES[name] = race.Harness(functools.partial(with_profile, name))
    if "PEERS_DIR" in os.environ:
        names.append("pi")
    else:
        print("pi is left out: set PEERS_DIR to the folder that holds the peers", file=sys.stderr)
    for title, workload in WORKLOADS.items():
        rows = [race.race(name, workload, workload.repeats, cap=30) for name in names]
        print(f"{title}\n{race.table(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
