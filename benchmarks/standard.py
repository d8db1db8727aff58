"""The standard profile's start and step gap, beside the minimal profile's and pi's (which needs PEERS_DIR)."""

import functools
import os
import sys

import race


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
    for workload, repeats in (("start", 5), ("steps", 3)):
        rows = [race.race(name, race.WORKLOADS[workload], repeats, cap=30) for name in names]
        print(f"{workload}\n{race.table(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
