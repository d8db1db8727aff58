"""The settings of a search, as `conf/app/mine.yaml` gives them."""

from __future__ import annotations

import hashlib
import os

import attrs

from dshconf.experiments.mining.describe import Describer
from dshconf.experiments.mining.layout import Dependencies, Layout
from dshconf.experiments.mining.proof import Runner
from dshconf.experiments.sweep.isolation import Isolation
from dshconf.experiments.sweep.shortcuts import Shortcut
from dshconf.util.settings import typed


@attrs.frozen(kw_only=True, field_transformer=typed)
class MineSettings:
    """What decides which commits become tasks. An app that mines extends it."""

    verify: str | None
    setup: str | None
    commits: int = attrs.field(validator=attrs.validators.ge(1))
    revision: str
    describe: bool
    budget: float | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.gt(0)))
    verifier_seconds: float = attrs.field(validator=attrs.validators.gt(0))
    setup_seconds: float = attrs.field(validator=attrs.validators.gt(0))
    max_change: int = attrs.field(validator=attrs.validators.ge(1))
    instruction: str
    layout: Layout
    runners: dict[str, Runner]
    summary: str
    last_lines: dict[str, str]
    describer: Describer
    shortcuts: dict[str, Shortcut] | None
    isolation: Isolation

    @property
    def command(self) -> str:
        return (self.verify or "").strip()

    def digest(self, needs: Dependencies) -> str:
        """A hash of what could turn a dropped commit into a task, such as a package that has been installed since."""
        facts: list[object] = [
            self.verify,
            self.setup,
            self.verifier_seconds,
            self.max_change,
            self.layout,
            self.runners,
        ]
        facts += [self.shortcuts, *map(os.environ.get, ("PATH", "PYTHONPATH"))]
        facts += [path.stat().st_mtime_ns for path in (*needs.site_packages, *needs.installed) if path.exists()]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]
