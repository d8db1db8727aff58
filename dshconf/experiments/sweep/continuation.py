"""Whether a command may add trials to a stored sweep."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
from msgspec.structs import replace

from dshconf.experiments.results import PENDING, read_settings
from dshconf.experiments.sweep.ledger import ADVICE, Ledger
from dshconf.experiments.sweep.overrides import SweepOverrides
from dshconf.experiments.sweep.settings import SweepSettings, variant_args
from dshconf.experiments.sweep.stored_command import masked_settings
from dshconf.experiments.sweep.upgrade import Defaults, built_in, users_changes, without_files
from dshconf.experiments.sweep.variants import PROMPT_TEXT, BuiltVariant, differing, listed, settings_of
from dshconf.session.config import Composer, Tree
from dshconf.util.errors import ConfigError
from dshconf.util.home import home_patch


@attrs.frozen
class Continuation:
    """Refuses what the user has changed under stored results, and lets through what an upgrade has."""

    ledger: Ledger
    settings: SweepSettings
    overrides: SweepOverrides
    composer: Composer
    upgraded: dict[str, None] = attrs.Factory(dict)  # the keys that were let through

    def confirm(self, new: BuiltVariant) -> None:
        if not (old := self.ledger.changed(new.variant)):
            return
        out, keys = self.ledger.out, [old.title]
        if stored := masked_settings(read_settings(out, old.config) or {}):  # release 0.1 masked less
            keys = changed = differing(stored, new.settings)
            if (then := Defaults.stored(out, old)) != built_in():
                repeated = self._settings(self.ledger.last_command, old.values)
                bare = self._settings(without_files(self.overrides.given), old.values)
                keys = users_changes(old, stored, then, new, repeated, bare)
                self.upgraded.update(dict.fromkeys(changed))
        if keys:
            raise ConfigError(f"the config has changed since {out} began: {listed(keys)}.\n{ADVICE}")

    def noted(self, new: BuiltVariant) -> BuiltVariant:
        """The variant with what a later release needs to know of it: the defaults, and what the user's files set."""
        args, keys = without_files(self.overrides.given), []
        has_files = args[:-1] != list(self.overrides.given) or home_patch().exists()
        if has_files and (bare := self._settings(args, new.variant.values)):
            keys = [key for key in differing(bare, new.settings) if key != PROMPT_TEXT]
        return attrs.evolve(new, variant=replace(new.variant, defaults=built_in().digest, from_files=keys))

    def confirm_scoring(self, digest: str) -> None:
        if any(row.scoring not in (digest, PENDING) for row in self.ledger.rows.values() if row.status != "error"):
            remedy = "`dshconf rescore` with the new scorers applies them to the stored trials."
            raise ConfigError(f"the scorers have changed since {self.ledger.out} began.\n{ADVICE} {remedy}")

    def _settings(self, command: Sequence[str], values: dict[str, str]) -> Tree | None:
        """What another command would make of this variant. Nothing that it names is imported."""
        try:
            overrides = SweepOverrides.parse(command)
            app = self.composer.compose(variant_args(overrides, values))["app"]
            settings = attrs.evolve(self.settings, hermetic=app.get("hermetic"), checkpoints=app.get("checkpoints"))
            return settings_of(settings.compose(overrides, self.composer, values))
        except ConfigError:  # it names a file that is gone, or an option that only the user's files define
            return None
