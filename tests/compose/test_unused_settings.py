"""A setting never silently does nothing."""

import json

import pytest
from scripted import bash
from suites import add_task, obey, write

import dshconf
from dshconf.apps.cli.sweep import main as sweep
from dshconf.compose.composer import HydraComposer

BLOCKING = {"plugins": {"hooks": {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}}}


@pytest.fixture
def patch(tmp_path):
    def patch(content):
        return ["--patch", str(write(tmp_path, {"patch.yaml": json.dumps(content)}) / "patch.yaml")]

    return patch


@pytest.fixture
def swept(server, minimal, tmp_path):
    server.fallback = obey
    add_task(tmp_path / "suite", "a")
    shared = [*minimal, f"suite={tmp_path}/suite", f"out={tmp_path}/out"]
    return lambda *more: sweep(["-m", *shared, *more], HydraComposer())


@pytest.mark.parametrize("place", ["--patch", "home", "resumed"])
def test_a_hook_blocks_without_its_bundle(server, minimal, patch, home, workspace, place):
    overrides = [*minimal, *patch(BLOCKING)]
    if place == "home":
        overrides = minimal
        write(home, {"patch.yaml": json.dumps(BLOCKING)})
    elif place == "resumed":
        server.script("hello")
        overrides = [f"resume={dshconf.run('hi', *minimal).session}", *patch(BLOCKING)]
    server.script(bash("touch made"), "done")
    assert dshconf.run("go", *overrides).text == "done" and not (workspace / "made").exists()


@pytest.mark.parametrize("pick", ["profile=standard", "bundle=[]"])
def test_a_session_keeps_its_hooks_under_other_bundles(server, minimal, patch, workspace, pick):
    server.script("hello", bash("touch made"), "done")
    resume = f"resume={dshconf.run('hi', *minimal, *patch(BLOCKING)).session}"
    assert dshconf.run("go", resume, pick).text == "done" and not (workspace / "made").exists()
    assert "hooks" not in HydraComposer().compose([resume, pick, "~plugins.hooks"])["plugins"]


def test_only_a_setting_that_restricts_mounts_plan_mode(home):
    assert "plan" in HydraComposer().compose(["profile=minimal", "plugins.plan.start=true"])["plugins"]
    write(home, {"patch.yaml": "plugins: {plan: {start: false}, compaction: {trigger: 0.5}}"})
    assert not {"plan", "compaction"} & dshconf.agent_for("profile=minimal").config["plugins"].keys()


def test_a_guard_can_be_switched_off(patch):
    assert "hooks" not in dshconf.agent_for(*patch(BLOCKING), "~plugins.hooks").config["plugins"]


def test_any_other_plugin_is_refused(patch):
    given = patch({"plugins": {"repeats": {"every": 5}}}), ["plugins.repeats.every=5"], ["+plugins.repeats={every:5}"]
    for overrides in given:
        with pytest.raises(dshconf.ConfigError, match=r"plugins.repeats.every is for .* add \+bundle=\[guards\]"):
            dshconf.agent_for("profile=minimal", *overrides)


def test_an_override_of_a_tool_that_is_off_is_warned_of(caplog):
    dshconf.agent_for("profile=minimal", "tools.grep.max_results=5")
    assert "add +tools=[grep]" in caplog.text


@pytest.mark.parametrize(("more", "expected"), [([], [0]), (["bundle=[],[hooks]"], [0, 1])])
def test_a_sweep_mounts_a_guard_unless_it_compares_bundles(swept, patch, tmp_path, more, expected):
    assert swept(*patch(BLOCKING), *more) == 0
    lines = (tmp_path / "out/results.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["reward"] for line in lines) == expected


@pytest.mark.parametrize(
    "overrides",
    ["plugins.repeats.every=2,3", "tools.grep.max_results=1,2", "plugins.repeats.every=2 tools=[bash],[editor]"],
)
def test_a_sweep_refuses_a_key_that_no_variant_uses(swept, server, overrides):
    with pytest.raises(dshconf.ConfigError, match=overrides.partition("=")[0]):
        swept(*overrides.split())
    assert not server.requests


def test_a_key_may_suit_only_some_variants(swept):
    assert swept("bundle=[],[guards]", "plugins.repeats.every=2,3", "plugins.spill.max_output=9000") == 0
