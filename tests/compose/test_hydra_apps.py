"""The API with a config that plain Hydra composed."""

import asyncio
import subprocess
import sys

import hydra
import pytest
from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from scripted import bash, call
from suites import messages
from support import ROOT

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.compose.hydra_node import HydraLoader
from dshconf.compose.sources import BUILT_IN


@pytest.fixture
def composed(server, workspace):
    def composed(*overrides):
        with hydra.initialize_config_module("dshconf.conf", version_base="1.3"):
            return hydra.compose("config", [f"model.base_url={server.url}", f"workspace={workspace}", *overrides])

    return composed


def example(name, folder, *overrides):
    argv = [sys.executable, ROOT / "examples/hydra_app" / name, f"hydra.run.dir={folder}", "hydra/job_logging=none"]
    done = subprocess.run([*argv, *overrides], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_app(server, workspace, tmp_path):
    server.script(bash("touch made"), "fixed")
    assert example("fix.py", tmp_path, f"model.base_url={server.url}", f"workspace={workspace}") == "fixed\n"
    assert (workspace / "made").exists()


def test_the_nested_example(server, workspace, tmp_path):
    server.script(bash("pwd; touch made"), "one", "two")
    printed = example("nested.py", tmp_path, f"agent.model.base_url={server.url}", f"repository={workspace}")
    assert printed == "one\ntwo\n" and not (workspace / "made").exists()
    assert str(workspace) in messages(server.requests[1], "tool")[0]


def test_it_sends_what_the_same_overrides_send(server, workspace, composed):
    server.script("a", "b")
    overrides = "tools=[editor,jobs]", "patch=[harbor]"  # these leave fields with no row, and nulls
    dshconf.run("go", composed(*overrides))
    dshconf.run("go", f"model.base_url={server.url}", f"workspace={workspace}", *overrides)
    assert server.requests[0].json == server.requests[1].json


def test_text_and_paths_stay_literal(server, tmp_path, composed):
    (folder := tmp_path / "a ${b} c").mkdir()
    cfg = composed("profile=minimal", r"tools.bash.description='Runs \${x}'", "+prompt.vars.at=${workspace}")
    cfg.workspace, cfg.task = str(folder), "${oc.env:HOME}"
    server.script(bash("touch made"), "done")
    assert dshconf.run("Say ${oc.env:HOME}", cfg).text == "done" and (folder / "made").exists()
    assert messages(server.requests[0], "user") == ["Say ${oc.env:HOME}"]
    assert server.requests[0].json["tools"][0]["function"]["description"] == "Runs ${x}"
    config = dshconf.agent_for(cfg).config
    assert (config["task"], config["prompt"]["vars"]["at"]) == ("${oc.env:HOME}", str(folder))
    assert OmegaConf.is_interpolation(cfg, "workspace")  # the caller's config is as it was


def test_overrides_and_subagents_start_from_the_config(server, composed):
    cfg = composed("profile=minimal", "+tools=[subagent]", "tools.subagent.agents.fresh.compose=['tools=[editor]']")
    server.script(call("subagent", task="look"), "seen", "done")

    async def events():
        return [event async for event in dshconf.stream("go", cfg, "model.name=other")]

    assert asyncio.run(events())[-1].status == "completed"
    assert [request.json["model"] for request in server.requests] == ["other"] * 3
    assert [tool["function"]["name"] for tool in server.requests[1].json["tools"]] == ["str_replace_editor"]


@pytest.mark.parametrize("where", ["config", "override"])
def test_a_session_is_resumed(server, workspace, composed, where):
    server.script("one", bash("touch made"), "two")
    session = dshconf.run("first", composed("profile=minimal")).session
    resume = f"resume='{session}'"
    given = [composed("profile=minimal", "workspace=.", resume)]
    if where == "override":
        given = [composed("profile=minimal"), f"resume={session}"]
    assert dshconf.run("second", *given).session == session
    assert "first" in messages(server.requests[1], "user") and (workspace / "made").exists()


@pytest.mark.parametrize(
    ("override", "cause"),
    [("+plugins.hooks.file=x", "plugins.hooks has settings"), ("+tools.bsh.timeout=1", "did you mean tools.bash")],
)
def test_fields_with_no_row_are_refused(composed, override, cause):
    with pytest.raises(dshconf.ConfigError, match=cause):
        dshconf.agent_for(composed(override))


def test_the_wrong_node_is_named(composed):
    with pytest.raises(dshconf.ConfigError, match=r"cfg\.agent"):
        dshconf.agent_for(OmegaConf.create({"agent": composed()}))


def test_importing_it_replaces_nothing_of_hydras():
    code = """
import sys, hydra
def names():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in ("hydra", "omegaconf")]
    return {(module, key): value for module in modules for key, value in vars(module).items() if callable(value)}
before = names()
from dshconf.compose.composer import HydraComposer
HydraComposer().compose([])
after = names()
assert not (changed := [key for key in before if after[key] is not before[key]]), changed
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=90)


def test_a_running_app_keeps_its_resolvers():
    with hydra.initialize_config_module("dshconf.conf", version_base="1.3"):
        OmegaConf.register_new_resolver("now", lambda pattern: "frozen", replace=True)
        try:
            HydraLoader([BUILT_IN]).load([])
            assert OmegaConf.create({"at": "${now:%Y}"}).at == "frozen"
        finally:
            setup_globals()


def test_a_defaults_list_may_interpolate_a_pick(tmp_path):
    files = {
        "patch/by_size": "defaults:\n  - /size: small\n  - /budget@_global_: ${size}\n",
        "size/small": "{}",
        "budget/small": "limits:\n  steps: 7\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    assert HydraComposer((tmp_path,)).compose(["patch=[by_size]"])["limits"]["steps"] == 7
