"""Every built-in file is valid Hydra. New options are found by listing `conf/`."""

import itertools
import re

import hydra
import pytest
from omegaconf import OmegaConf
from support import ROOT

from dshconf.compose.composer import HydraComposer
from dshconf.compose.sources import BUILT_IN

GROUPS = sorted({path.name for path in BUILT_IN.glob("[!_]*/")} - {"hydra", "dshconf"})
OPTIONS = {group: [(group, name) for name in HydraComposer().options(group)] for group in GROUPS}
# These fill separate keys, so one composition, which is slow in plain Hydra, checks an option of each.
APART = [OPTIONS.pop(group) for group in ("app", "model", "permissions", "tools", "world")]
CASES = [dict(filter(None, row)) for row in itertools.zip_longest(*APART)]
CASES += [dict([option]) for options in OPTIONS.values() for option in options]


def plain(*overrides):
    with hydra.initialize_config_module("dshconf.conf", version_base="1.3"):
        return hydra.compose("config", list(overrides))


def pick(group, name):
    return f"+{group}=[{name}]" if group in ("tools", "bundle") else f"{group}={name}"


def rows_only(tree):
    """Plain Hydra cannot remove a key, so it keeps a removed row as null."""
    return tree | {table: {name: row for name, row in tree[table].items() if row} for table in ("tools", "plugins")}


@pytest.mark.parametrize("picks", CASES, ids=lambda picks: ",".join(map("=".join, picks.items())))
def test_plain_hydra_gives_the_same_tree(picks, workspace):
    overrides = [*itertools.starmap(pick, ({"profile": "minimal"} | picks).items()), f"workspace={workspace}"]
    ours, theirs = HydraComposer().compose(overrides).tree, rows_only(OmegaConf.to_container(plain(*overrides)))
    assert theirs == ours
    assert list(theirs["tools"]) == list(ours["tools"])


@pytest.mark.parametrize(
    "overrides",
    ["+tools=[lsp] +bundle=[hooks] patch=[offline]", "tools=[editor,bash] bundle=plan", "patch=[reference]"],
)
def test_lists_are_replaced_and_added_to_alike(overrides, workspace):
    overrides = [*overrides.split(), f"workspace={workspace}"]
    assert OmegaConf.to_container(plain(*overrides)) == HydraComposer().compose(overrides).tree


@pytest.mark.parametrize("profile", HydraComposer().options("dshconf"))
def test_the_tree_nests_under_a_key_of_another_app(profile, tmp_path, workspace):
    own = f"defaults: [{{dshconf@agent: {profile}}}, _self_]\nseed: 1\nhydra: {{searchpath: ['pkg://dshconf.conf']}}"
    (tmp_path / "config.yaml").write_text(own)
    picks = ["+tools@agent.tools=[lsp]", "+bundle@agent=[codex]", "+patch@agent=[offline]"]
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        nested = hydra.compose("config", [*picks, f"agent.workspace={workspace}"])
    same = ["patch=[reference,offline]"] if profile == "reference" else [f"profile={profile}", "patch=[offline]"]
    overrides = [*same, "+tools=[lsp]", "+bundle=[codex]", f"workspace={workspace}"]
    assert OmegaConf.to_container(nested) == {"seed": 1, "agent": HydraComposer().compose(overrides).tree}


def test_one_file_imports_what_is_private():
    private = re.compile(r"^\s*(from|import) (hydra|omegaconf)\b(\S*\._|.* import _)", re.MULTILINE)
    files = [path for package in ("dshconf", "hydra_plugins") for path in (ROOT / package).rglob("*.py")]
    assert [path.name for path in files if private.search(path.read_text())] == ["hydra_private.py"]
