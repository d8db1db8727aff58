"""What makes a variant the same one as before, and the same as another."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import msgspec

from dshconf.compose.preview import preview
from dshconf.compose.sources import BUILT_IN
from dshconf.experiments.results import Variant, request_text
from dshconf.experiments.sweep.isolation import Isolation
from dshconf.experiments.sweep.stored_command import masked_settings, masked_text
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tasks.task import Task
from dshconf.session.config import Composer, Config, Tree
from dshconf.util.home import home

# They say how much to run and where, or the tasks' hashes cover them.
SWEEP_KEYS = ("app", "trials", "concurrency", "out", "output", "suite", "workspace", "task", "task_file")
PROMPT_TEXT = "the text of the prompt or of a tool"
_TWIN_WARNINGS = 5


@attrs.frozen
class BuiltVariant:
    """A variant with its config, and the settings that `Variant.config` is the hash of."""

    variant: Variant
    config: Config
    settings: Tree

    @property
    def name(self) -> str:
        return self.variant.name


@attrs.frozen
class Inspector:
    """Sees what a config would send, with the paths that differ between trials made the same."""

    composer: Composer
    isolation: Isolation
    tasks: Sequence[Task]
    store: Path

    async def build(self, values: dict[str, str], config: Config) -> BuiltVariant:
        settings = settings_of(config)
        # An empty workspace, so that a new task does not look like a new prompt.
        with scratch(self.store) as folder:
            _, header = await self._first(config, self.isolation.emptied(config, self.tasks[0], folder))
        settings[PROMPT_TEXT] = short_hash(header)
        body, _ = await self._first(config, self.tasks[0])
        variant = Variant(
            name=" ".join(f"{key}={value}" for key, value in values.items()) or "default",
            values=values,
            config=short_hash(msgspec.json.encode(settings, order="sorted")),
            request=masked_text(request_text(body), config.args),
        )
        return BuiltVariant(variant, config, settings)

    async def twins(self, batch: Sequence[BuiltVariant], known: Container[str]) -> list[str]:
        """Warnings of the new variants that do not differ from an earlier one in what they first send."""
        new = [(each, batch[:number]) for number, each in enumerate(batch) if each.name not in known]
        warnings = [warning for pair in new if (warning := await self._twin(*pair))]
        if more := warnings[_TWIN_WARNINGS:]:
            warnings[_TWIN_WARNINGS:] = [f"so do {len(more)} more pairs"]
        return warnings

    async def _twin(self, new: BuiltVariant, others: Sequence[BuiltVariant]) -> str | None:
        """A warning, if one of the others opens every task with the same request to the same server."""
        for old in others:
            same_server = old.config["model"].get("base_url") == new.config["model"].get("base_url")
            if old.variant.name == new.variant.name:
                break
            if same_server and old.variant.request == new.variant.request and await self._agree(old, new):
                pair, keys = (
                    f"'{old.variant.title}' and '{new.variant.title}'",
                    listed(differing(old.settings, new.settings)),
                )
                rest = f"only {keys} could set them apart later" if keys else "they are the same config"
                return f"{pair} send identical first requests; {rest}"
        return None

    async def _agree(self, old: BuiltVariant, new: BuiltVariant) -> bool:
        # A workspace shapes a request only through rows that read it, which a limit or a model's setting is not.
        if all(old.config[key] == new.config[key] for key in ("plugins", "prompt", "tools")):
            return True
        for task in self.tasks[1:]:
            if await self._first(old.config, task) != await self._first(new.config, task):
                return False
        return True

    async def _first(self, config: Config, task: Task) -> tuple[bytes, bytes]:
        """The first request's body, and its prompt and tools alone."""
        workspace = self.isolation.starting_files(config, task)
        with scratch(self.store) as folder:
            placed = self.isolation.placed(config, task, workspace, folder)
            first = await preview(placed, self.composer, task.instruction)
        header = msgspec.json.encode([first.request.system, first.request.tools])
        return _placeless(first.body, workspace), _placeless(header, workspace)


def settings_of(config: Config) -> Tree:
    """All that makes a variant, by dotted key and as JSON holds it, with a hash for each of the user's files."""
    settings = dict(flat({key: node for key, node in config.saved().items() if key not in SWEEP_KEYS}))
    files = own_code(config) | own_sections(config)
    settings |= {name: short_hash(path.read_bytes()) for name, path in files.items()}
    return masked_settings(msgspec.json.decode(msgspec.json.encode(settings), type=Tree))


def other_agent(config: Config) -> str | None:
    """The id of the plugin that is another harness, if one takes the place of our own agent."""
    package = "dshconf.plugins.subagents.external."
    return next((name for name, row in config["plugins"].items() if row["_target_"].startswith(package)), None)


def differing(old: Tree, new: Tree) -> list[str]:
    return [key for key in old | new if (key in old, old.get(key)) != (key in new, new.get(key))]


def listed(keys: Sequence[str]) -> str:
    return ", ".join(keys[:4]) + (f" and {len(keys) - 4} more" if keys[4:] else "")


def own_code(config: Config) -> dict[str, Path]:
    """The files of the user's modules and packages that the config's targets name, by their place in its folders."""
    names = {str(value).partition(".")[0] for key, value in flat(config.tree) if key.endswith("._target_")}
    return {
        str(path.relative_to(folder)): path
        for folder in reversed(config.folders)
        for name in sorted(names - {"dshconf"})
        for path in (folder / f"{name}.py", *sorted((folder / name).rglob("*.py")))
        if path.is_file()
    }


def own_sections(config: Config) -> dict[str, Path]:
    """The user's templates for the prompt sections that are on."""
    folders = [*map(Path, config["prompt"].get("folders", ()))]
    folders += [folder / "prompt" / "sections" for folder in config.folders if folder != BUILT_IN]
    return {
        f"prompt/sections/{name}.j2": path
        for folder in reversed(folders)
        for name, on in config["prompt"].get("sections", {}).items()
        if on and (path := folder / f"{name}.j2").is_file()
    }


def flat(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, node in tree.items():
        yield from flat(node, f"{prefix}{key}.") if isinstance(node, dict) and node else [(f"{prefix}{key}", node)]


def _placeless(data: bytes, workspace: Path) -> bytes:
    inner, temps = (msgspec.json.encode(str(path))[1:-1] for path in (workspace, home() / "tmp"))
    return re.sub(re.escape(temps) + rb"(/\d+-\w+)+", b"/tmp", data.replace(inner, b"/workspace"))


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
