"""How often `dshconf tune` claims a gain from a simulated model, with phrases planted and with none.

All but the model is real: `python benchmarks/tune.py --runs 100`. A run has up to 200 trials.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from planted import ADVICE, Planted, write_suite
from scripted import ModelServer

import dshconf
from dshconf.experiments.sweep.progress import Progress


def verdict(seed: int, phrases: list[str], tasks: int, trials: int) -> str:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        os.environ.update(DSHCONF_HOME=f"{folder}/state", DEEPSEEK_API_KEY="made-up-benchmark-key")
        server.fallback = Planted(seed, phrases)
        suite = write_suite(Path(folder, "suite"), tasks)
        overrides = "profile=minimal", f"model.base_url={server.url}", "check=false", f"out={folder}/out"
        return dshconf.tune(*overrides, suite=suite, seed=seed, max_trials=trials, progress=Progress()).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--tasks", type=int, default=30)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    for title, phrases in (("two phrases of 30 points each", ADVICE[:2]), ("nothing", [])):
        found = Counter(verdict(seed, phrases, options.tasks, options.trials) for seed in range(options.runs))
        print(f"{title} planted: a gain is claimed in {found['better']} of {options.runs} runs; {dict(found)}")


if __name__ == "__main__":
    main()
