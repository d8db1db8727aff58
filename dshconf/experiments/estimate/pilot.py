"""An earlier sweep, as evidence of what the next will use and how noisy its scores will be."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from dshconf.experiments import results
from dshconf.experiments.results import Manifest, Trial
from dshconf.experiments.statistics import mean, sum_of_squares
from dshconf.experiments.sweep.variants import BuiltVariant
from dshconf.util.errors import ConfigError, Failure

_PAIRS = 50  # of variants; more would tell nothing new


@attrs.frozen
class Noise:
    """The variances from which that of a difference follows."""

    trial: float  # of a reward, among one variant's trials of one task
    task: float  # of the true difference between two variants, from task to task


@attrs.frozen
class Pilot:
    """A stored sweep's finished trials."""

    out: Path
    manifest: Manifest
    trials: list[Trial]

    @classmethod
    def read(cls, out: Path) -> Pilot:
        manifest, trials = results.read_manifest(out), results.read_trials(out)
        if not (finished := [trial for trial in trials if trial.status != "error"]):
            raise ConfigError(f"{out} has no finished trial to estimate from")
        return cls(out, manifest, finished)

    @classmethod
    def find(cls, folders: Iterable[Path], tasks: Mapping[str, str]) -> Pilot | None:
        """Of the sweeps in these folders, the one with most of these tasks, and of those the newest."""
        found = []
        for path in {path for folder in folders for path in folder.glob(f"*/{results.MANIFEST}")}:
            with contextlib.suppress(Failure, OSError):
                shared = len(results.read_manifest(path.parent).tasks.items() & tasks.items())
                found += [(shared, path.stat().st_mtime, path.parent)] * (shared > 0)
        for *_, out in sorted(found, reverse=True):
            with contextlib.suppress(Failure, OSError):
                return cls.read(out)
        return None

    @property
    def overhead(self) -> float:
        """What the sweep paid for each dollar of its trials, which retries and judges add to."""
        cost = sum(trial.cost or 0.0 for trial in self.trials)
        return max(1.0, results.read_spent(self.out) / cost) if cost else 1.0

    def like(self, built: BuiltVariant) -> list[Trial]:
        """The trials of the variant whose settings are nearest, on the same model if any is."""

        def distance(digest: str) -> tuple[bool, bool, int]:
            old, new = results.read_settings(self.out, digest) or {}, built.settings
            changed = sum(old.get(key) != new.get(key) for key in old | new)
            return digest != built.variant.config, old.get("model.name") != new.get("model.name"), changed

        ran = {trial.variant for trial in self.trials}
        nearest = min(
            (v for v in self.manifest.variants if v.name in ran), key=lambda v: distance(v.config), default=None
        )
        return [trial for trial in self.trials if not nearest or trial.variant == nearest.name]

    def noise(self, prior: float) -> Noise | None:
        """`prior` counts as one more observation, so that a few trials that agree do not promise too much."""
        cells: dict[str, dict[str, list[float]]] = {}
        for trial in self.trials:
            if trial.reward is not None:
                cells.setdefault(trial.variant, {}).setdefault(trial.task, []).append(trial.reward)
        if not cells:
            return None
        every = [cell for own in cells.values() for cell in own.values()]
        if not (repeated := [cell for cell in every if cell[1:]]):  # all spread is then taken for a trial's noise
            tasks = {
                task: [own[task][0] for own in cells.values() if task in own] for own in cells.values() for task in own
            }
            groups = [each for each in tasks.values() if each[1:]] or [[cell[0] for cell in every]]
            return Noise(_pooled(groups, prior), 0.0)
        within, beyond = _pooled(repeated, prior), []
        for one, other in itertools.islice(itertools.combinations(cells.values(), 2), _PAIRS):
            if len(shared := [(one[task], other[task]) for task in one if task in other]) > 1:
                expected = within * mean([1 / len(a) + 1 / len(b) for a, b in shared])
                beyond.append(sum_of_squares([mean(a) - mean(b) for a, b in shared]) / (len(shared) - 1) - expected)
        return Noise(within, max(0.0, mean(beyond or [0.0])))


def _pooled(groups: list[list[float]], prior: float) -> float:
    squares = sum(map(sum_of_squares, groups))
    return (squares + prior) / (sum(len(group) - 1 for group in groups) + 1)
