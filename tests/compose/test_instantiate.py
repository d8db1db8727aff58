"""Our builder and plain `hydra.utils.instantiate` make the same objects."""

import asyncio
import functools
import random
import sys
import types
from collections.abc import Mapping, MutableSequence
from fractions import Fraction

import attrs
import pytest
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from scripted import bash

from dshconf.agent import Agent
from dshconf.compose.build import build
from dshconf.compose.composer import HydraComposer
from dshconf.compose.sources import GROUPS
from dshconf.util.errors import ConfigError
from dshconf.util.migrations import MOVED

REQUIRED = {"command": ["agent"], "base_url": "http://127.0.0.1:9"}  # for what an option leaves as ???


def filled(node):
    if not isinstance(node, dict):
        return node
    return {key: REQUIRED.get(key, "x") if child == "???" else filled(child) for key, child in node.items()}


def shape(value):
    """What a caller can tell apart, less the difference between OmegaConf's containers and Python's."""
    if attrs.has(type(value)):
        return type(value), {f.name: shape(getattr(value, f.name)) for f in attrs.fields(type(value)) if f.init}
    if isinstance(value, functools.partial):
        return value.func, sorted(value.keywords)
    if isinstance(value, Mapping):
        return {key: shape(child) for key, child in value.items()}
    if isinstance(value, MutableSequence):
        return [*map(shape, value)]
    return type(value) if type(value).__eq__ is object.__eq__ else value


@pytest.mark.parametrize("group", GROUPS)
def test_plain_hydra_builds_every_row(group):
    """A row whose fields hold records, tuples or rows needs `field_transformer=typed` (util/settings.py)."""
    composer, rows = HydraComposer(), {}
    for option in composer.options(group):
        config = composer.compose(["profile=minimal", "app=sweep", f"{group}={option}"])  # a bundle may be for sweeps
        rows |= {repr(row): (key, filled(row)) for key, row in [*config.rows(), ("app", config["app"])]}
    for key, row in rows.values():
        assert shape(instantiate(OmegaConf.create(row))) == shape(build(row, key, ())), key


def test_an_agent_of_rows_from_plain_hydra_works(server, minimal):
    composer = HydraComposer()
    config = composer.compose([*minimal, "profile=standard", "plugins.rules.deny=[{command:touch}]"])
    rows = {key: instantiate(OmegaConf.create(row)) for key, row in config.rows()}
    server.script(bash("echo $((6 * 7))"), bash("touch a"), "done")

    async def run():
        async with Agent(config, composer, rows) as agent:
            return await agent.run("go")

    assert asyncio.run(run()).text == "done"
    assert "42" in server.results[0] and "forbids" in server.results[1]


HALF = {"_target_": "fractions.Fraction", "_args_": [1, 2]}
HOLDER = {"_target_": "types.SimpleNamespace"}


@pytest.mark.parametrize(
    "row",
    [
        HALF,
        {"_target_": "fractions.Fraction", "_args_": [HALF, 3]},
        HOLDER | {"a": {"b": [HALF]}, "_convert_": "all"},
        HOLDER | {"a": HALF, "_recursive_": False, "_convert_": "partial"},
        HOLDER | {"a": HOLDER | {"b": HALF, "_recursive_": False}, "_convert_": "object"},
        HOLDER | {"a": HOLDER | {"b": {"c": [1]}}, "_convert_": "none"},
    ],
)
def test_the_keywords_mean_what_they_do_in_hydra(row):
    assert repr(build(row, "row", ())) == repr(instantiate(row))


class Arguments:
    def __init__(self, *args, **settings):
        self.given = [[*args], settings]


def random_node(pick, depth, kind=""):
    kind = kind or pick.choice(["row", "row", "mapping", "list", "value"] if depth else ["value"])
    if kind in ("value", "list"):
        return [random_node(pick, depth - 1)] if kind == "list" else pick.choice([1, "a", None])
    node = {key: random_node(pick, depth - 1) for key in "ab"[: pick.randrange(3)]}
    if kind == "mapping":
        return node
    keywords = {"_recursive_": pick.random() < 0.5, "_convert_": pick.choice(["none", "all", "partial", "object"])}
    keywords |= {"_args_": [random_node(pick, depth - 1)], "_partial_": True}
    keywords = {key: value for key, value in keywords.items() if pick.random() < 0.3}
    return node | keywords | {"_target_": "recorded_arguments.Arguments"}


def received(value):
    """What each target got, with the types of the containers."""
    if isinstance(value, functools.partial):
        return "partial", received(value())
    if isinstance(value, Arguments):
        return "row", received(value.given)
    if isinstance(value, Mapping):
        return type(value), {key: received(child) for key, child in value.items()}
    return (type(value), [*map(received, value)]) if isinstance(value, MutableSequence) else value


def test_any_mix_of_the_keywords_means_what_it_does_in_hydra(monkeypatch):
    monkeypatch.setitem(sys.modules, "recorded_arguments", module := types.ModuleType("recorded_arguments"))
    module.Arguments, pick = Arguments, random.Random(0)
    for _ in range(60):
        row = {"_convert_": "all"} | random_node(pick, 3, "row")  # our default
        assert received(build(row, "row", ())) == received(instantiate(row)), row


def test_convert_none_gives_literal_containers():
    made = build(HOLDER | {"a": HOLDER | {"b": {"c": "${x}"}}, "_convert_": "none"}, "row", ())
    assert isinstance(made.a.b, DictConfig) and made.a.b.c == "${x}"


def test_a_partial_takes_what_is_missing():
    made = build({"_target_": "fractions.Fraction", "_partial_": True, "_args_": [1], "denominator": "???"}, "row", ())
    assert isinstance(made, functools.partial) and made(4) == Fraction(1, 4)


@pytest.mark.parametrize(
    ("more", "cause"), [({"_args_": 1}, "must be a list"), ({"_convert_": "al"}, "all"), ({"_partial": 1}, "unknown")]
)
def test_a_wrong_keyword_is_named(more, cause):
    with pytest.raises(ConfigError, match=cause):
        build(HALF | more, "row", ())


def test_a_moved_target_keeps_its_row(tmp_path):
    old = "dshconf.world.local.Local"
    (tmp_path / "old.yaml").write_text(f"world: {{_target_: {old}, keep_background: true}}")
    expected = HydraComposer().compose(["world.keep_background=true"])["world"]
    assert expected["_target_"] == MOVED[old]
    for overrides in ["--patch", str(tmp_path / "old.yaml")], [f"world._target_={old}", "world.keep_background=true"]:
        assert HydraComposer().compose(overrides)["world"] == expected
