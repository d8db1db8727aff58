"""The texts that can be tuned: where each starts from, and the patch that sets it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path

import attrs
import jinja2

from dshconf.agent import Agent
from dshconf.compose.merge import merge
from dshconf.experiments.sweep.variants import Inspector, flat
from dshconf.experiments.tasks.copies import scratch
from dshconf.experiments.tune.journal import Texts
from dshconf.session.config import Config, Tree
from dshconf.toolbox.prompt import WORKSPACE, Prompt
from dshconf.util.errors import ConfigError, nearest
from dshconf.util.text import read_text, templates
from dshconf.world.base import World

_SECTION = "prompt.sections."


def kind_of(key: str) -> str:
    if key.startswith(_SECTION):
        return "section"
    return "file" if key.endswith(".md") else "note" if ".notes." in key else "setting"


def broken_note(start: Texts, texts: Texts) -> str | None:
    """The key of a note whose Jinja tags are not those of the start. So a proposer writes words, and never code."""
    return next((key for key in texts if kind_of(key) == "note" and _tags(texts[key]) != _tags(start[key])), None)


def _tags(template: str) -> list[str] | None:
    try:
        return [text.strip() for _, kind, text in templates().lex(template) if kind not in ("data", "whitespace")]
    except jinja2.TemplateSyntaxError:
        return None


def patch_for(start: Texts, texts: Texts) -> Tree:
    """What turns the starting config into a candidate. A file is always set, since tasks may hold older copies."""
    patch: Tree = {}
    for key, text in texts.items():
        if kind_of(key) == "file":
            merge(patch, {"plugins": {"instructions": {"texts": {key: text}}}})
        elif text != start[key] and kind_of(key) == "section":
            name = key.removeprefix(_SECTION)
            merge(patch, {"prompt": {"sections": {name: True}, "texts": {name: text}}})
        elif text != start[key]:
            *parents, last = key.split(".")
            node: Tree = {last: text}
            for parent in reversed(parents):
                node = {parent: node}
            merge(patch, node)
    return patch


def patched(config: Config, patch: Tree) -> Config:
    merge(tree := copy.deepcopy(config.tree), patch)
    return attrs.evolve(config, tree=tree)


async def starting_texts(keys: Sequence[str], config: Config, inspector: Inspector, project: Path) -> Texts:
    """What the model reads today under each key. A section that is off, like a missing file, is empty."""
    settings = dict(flat(dict(config.rows())))
    known = [key for key, value in settings.items() if key.startswith(_SECTION) or _is_read(key, value)]
    known += config["plugins"].get("instructions", {}).get("names", [])
    texts = {}
    for key in keys:
        if kind_of(key) == "file" and "instructions" not in config["plugins"]:
            raise ConfigError(f"tune: this config does not read {key}; add +bundle=[instructions]")
        if key not in known:
            kinds = (
                "a prompt section, a tool's description or parameter, a note, a prompt variable or an instruction file"
            )
            raise ConfigError(f"tune: {key} is not {kinds} of this config; {nearest(key, known)}")
        if kind_of(key) == "section":
            texts[key] = await _section(key, config, inspector)
        else:
            texts[key] = _file(key, config, inspector, project) if kind_of(key) == "file" else settings[key]
    return texts


def _is_read(key: str, value: object) -> bool:
    *_, parent, last = key.split(".")
    is_read = last == "description" or parent in ("parameters", "notes") or key.startswith("prompt.vars.")
    return is_read and isinstance(value, str)


async def _section(key: str, config: Config, inspector: Inspector) -> str:
    isolation, task = inspector.isolation, inspector.tasks[0]
    with scratch(inspector.store) as folder:
        workspace = isolation.starting_files(config, task)
        async with Agent(isolation.placed(config, task, workspace, folder), inspector.composer, dry=True) as agent:
            text = agent.ctx.need(Prompt).parts().get(key.removeprefix(_SECTION), "")
            return text.replace(agent.ctx.need(World).workspace, WORKSPACE)


def _file(name: str, config: Config, inspector: Inspector, project: Path) -> str:
    """The project's own, or else the one that the tasks share."""
    if (given := config["plugins"]["instructions"].get("texts", {}).get(name)) is not None:
        return str(given)
    if (project / name).is_file():
        return read_text(project / name).strip()
    folders = [inspector.isolation.starting_files(config, task) for task in inspector.tasks]
    paths = [(folder.resolve(), (folder / name).resolve()) for folder in folders]
    found = {read_text(path).strip() if path.is_file() and path.is_relative_to(top) else "" for top, path in paths}
    if len(found) > 1:
        raise ConfigError(f"tune: the tasks differ in their {name}; put the one to start from in {project}")
    return found.pop()
