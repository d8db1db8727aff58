"""The form of a new experiment, as a command line."""

from __future__ import annotations

import os
import re

import msgspec

from dshconf.apps.web.experiments import catalog
from dshconf.apps.web.manager import SessionManager, hidden_with_output
from dshconf.apps.web.screens.composition import Composition, with_switches
from dshconf.session.config import escaped
from dshconf.session.overrides import extended, joined, key_of, literal
from dshconf.util.text import split_command

KINDS = {"sweep": "-m", "tune": "tune", "mine": "mine"}  # and the argument that each command begins with
_NUMBERS = {
    "sweep": ("trials", "concurrency", "budget"),
    "tune": ("budget", "max_trials", "concurrency"),
    "mine": ("commits", "concurrency"),
}


class Plan(msgspec.Struct, kw_only=True):
    """The fields of the form. An empty one keeps the command's default."""

    kind: str
    composition: Composition = msgspec.field(default_factory=Composition)
    fresh: str = ""  # the name of the results' folder, unless `out` gives one
    out: str = ""
    suite: str = ""
    varied: list[tuple[str, str]] = []  # keys and their values
    tune: str = ""
    repository: str = ""
    verify: str = ""
    setup: str = ""
    describe: bool = False
    commits: str = ""
    trials: str = ""
    concurrency: str = ""
    budget: str = ""
    max_trials: str = ""
    more: str = ""

    def base(self, manager: SessionManager) -> list[str]:
        """The agent that Composition shows, less the keys that are varied."""
        args = with_switches(manager, self.composition)
        config = manager.composer.compose(args)
        varied = {key_of(key): values for key, values in self._varied()}
        typed = self.composition.as_overrides(manager)

        def keeps_provider(profile: str) -> bool:
            pick = [f"profile={profile.strip()}"]
            is_known = profile.strip() in manager.composer.options("profile")
            return is_known and extended(manager.composer, config, args, pick) == args + pick

        if "model" in varied or not all(map(keeps_provider, filter(None, varied.get("profile", "").split(",")))):
            # The server's address and key variable were given for one provider, and must not meet the others.
            args = [arg for arg in args if arg in typed or not key_of(arg).startswith("model.")]
        replaced = {key for key, _ in self._varied()} | ({"workspace"} if self.kind == "mine" else set())
        kept = [arg for arg in joined(args) if arg.lstrip("~").partition("=")[0] not in replaced]
        if output := hidden_with_output(config)[-1:]:
            usual = manager.composer.compose(["mine"])["app"]["isolation"]["hidden"]  # all three kinds share it
            kept.append(f"isolation.hidden=[{','.join(map(_quoted, [*usual, *output]))}]")
        return kept

    def own(self) -> list[str]:
        """The experiment's own overrides."""
        fields = {name: getattr(self, name).strip() for name in _NUMBERS[self.kind]}
        numbers = [f"{name}={value}" for name, value in fields.items() if value]
        if self.kind == "mine":
            args = [f"workspace={self.repository.strip()}", _command("verify", self.verify)]
            args += [_command("setup", self.setup)] * bool(self.setup.strip()) + ["describe=true"] * self.describe
        else:
            args = [f"suite={self.suite.strip()}", *(f"{key}={values}" for key, values in self._varied())]
        if self.kind == "tune" and (keys := self.tune.strip("[] ").replace(",", " ").split()):
            args.append(f"tune=[{','.join(keys)}]")
        return [
            *args,
            *numbers,
            f"out={self.out.strip() or catalog.place(os.path.basename(self.fresh))}",
            *split_command(self.more),
        ]

    def lacking(self) -> str:
        """What the user has yet to fill in."""
        if self.kind == "mine":
            fields = {"repository": self.repository, "test command": self.verify, "folder for the tasks": self.out}
        else:
            fields = {"suite": self.suite} | {f"values of {key}": values for key, values in self._varied() if key}
            fields |= {f"key for {values}": key for key, values in self._varied() if values}
            fields |= {"budget, or the most trials": self.budget + self.max_trials} if self.kind == "tune" else {}
        return next((f"Give the {name}." for name, value in fields.items() if not value.strip()), "")

    def _varied(self) -> list[tuple[str, str]]:
        pairs = ((key.strip(), values.strip()) for key, values in self.varied)
        return [pair for pair in pairs if any(pair)] if self.kind == "sweep" else []


def _command(key: str, text: str) -> str:
    """A shell command, quoted if Hydra would read it as anything else."""
    if key == "verify":  # which the command line takes as it is, unless it is null or in single quotes
        return literal(key, text) if (text := text.strip()) == "null" or text.startswith("'") else f"{key}={text}"
    is_plain = re.fullmatch(r"(?i)(?!(true|false|null)$)[a-z./][a-z0-9_ ./-]*", text := text.strip())
    return f"{key}={text if is_plain else _quoted(text)}"


def _quoted(text: str) -> str:
    """In double quotes, which stay readable inside the shell's single ones."""
    return '"{}"'.format(
        re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + found[2].replace('"', '\\"'), escaped(text))
    )
