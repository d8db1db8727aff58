"""What people type at any Hydra app."""

import os
import subprocess
import sys

import pytest
import yaml
from suites import add_task, obey, rows, write
from support import ROOT

from dshconf.apps.cli.main import dispatch
from dshconf.compose.completion import candidates
from dshconf.util.errors import ConfigError

EXPERIMENT = """\
# @package _global_
defaults:
  - override /model: ollama
  - override /profile: minimal
  - override /hydra/launcher: joblib
  - override /hydra/job_logging: disabled
limits: {steps: 7}
tools: {bash: {timeout: 9}}
hydra:
  launcher: {n_jobs: 3}
  run: {dir: "runs/${model.name}"}
"""


@pytest.fixture
def printed(capsys):
    def printed(*args):
        assert dispatch([*map(str, args)]) == 0
        return capsys.readouterr().out

    return printed


@pytest.fixture
def own(tmp_path):
    files = {
        "experiment/small.yaml": EXPERIMENT,
        "experiment/short.yaml": "model: vllm",
        "mine.yaml": "defaults: [config, _self_, {override model: ollama}]\ntools: {bash: {timeout: 5}}",
    }
    return "--config-dir", write(tmp_path / "own", files)


def test_an_experiment(printed, own):
    tree = yaml.safe_load(printed(*own, "+experiment=small", "limits.cost=2", "--cfg", "job", "--resolve"))
    assert (tree["model"]["name"], list(tree["tools"])) == ("qwen3-coder", ["bash", "editor"]) and "hydra" not in tree
    assert (tree["limits"]["steps"], tree["limits"]["cost"], tree["tools"]["bash"]["timeout"]) == (7, 2, 9)
    assert printed(*own, "+experiment=small", "-c", "hydra", "-p", "hydra.launcher.n_jobs") == "3\n"
    both = yaml.safe_load_all(printed(*own, "-m", "+experiment=small,short", "--cfg", "job"))
    assert [tree["model"]["name"] for tree in both] == ["qwen3-coder", ""]


def test_a_run_keeps_its_config_in_the_run_dir(cli, server, own, workspace):
    server.script("ok")
    done = cli(*own, "+experiment=small", f"model.base_url={server.url}", "hydra.verbose=dshconf", "say ok")
    assert done.stdout == "ok\n" and "tools.bash is a dshconf.tools.bash.Bash" in done.stderr
    assert yaml.safe_load((workspace / "runs/qwen3-coder/.hydra/config.yaml").read_text())["task"] == "say ok"


def test_a_folder_of_hydras_may_have_a_tilde_and_a_space(printed):
    assert printed("hydra.run.dir=~/my runs", "-c", "hydra", "-p", "hydra.run.dir") == "~/my runs\n"


def test_only_a_command_that_runs_an_agent_needs_its_variables(printed, home):
    write(home, {"patch.yaml": "model: {base_url: 'http://127.0.0.1:9/${oc.env:NOT_SET}'}"})
    printed("sessions")
    with pytest.raises(ConfigError, match="NOT_SET is not set"):
        dispatch(["request", "task=go"])


def test_the_example_experiment_sweeps(printed, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.fallback = obey
    add_task(tmp_path / "suite", "a")
    given = "-cd", ROOT / "examples/experiment", "+experiment=short_leash", f"model.base_url={server.url}"
    printed(*given, "suite=suite", "model.name=m")
    assert [row["reward"] for row in rows(tmp_path / "runs/short-leash-m")] == [1, 1]
    printed(*given, "suite=suite", "hydra.sweep.dir=other")
    assert len(rows(tmp_path / "other")) == 2


def test_another_config_name(printed, own):
    dump = printed(*own, "--config-name", "mine", "profile=minimal", "--cfg", "job")
    assert dump == printed("model=ollama", "profile=minimal", "tools.bash.timeout=5", "--dump-config")
    write(own[1], {"whole.yaml": dump})
    assert printed(*own, "-cn", "whole.yaml", "--dump-config") == dump
    assert "You are a helpful" in printed("request", *own, "-cn", "whole", "task=hi")


def test_info_and_help(printed, own):
    layers = [line.split()[0] for line in printed(*own, "+experiment=small", "--info", "defaults").splitlines()]
    assert layers[-2:] == ["profile/minimal", "experiment/small"]
    assert "\n  model/deepseek\n    model/_chat\n" in printed("--info", "defaults-tree")
    assert all(part in printed(*own, "--info") for part in ("TrialLauncher", str(own[1]), "_target_"))
    assert "submitit_local" in printed("--hydra-help")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--cfg jb", "did you mean job"),
        ("--cfg job -p modl", "did you mean model"),
        ("--config-name confg", "did you mean config"),
        ("--resume last", "write resume="),
        ("hydra.verbos=true", "hydra.verbos"),
        ("hydra/launcher=joblib", "add -m"),
        ("hydra.job.chdir=true", "no use"),
        ("-m hydra.sweep.dir=a out=b", "not both"),
        ("-m task=hi limits.steps=1,2 model.base_url=http://127.0.0.1:9 hydra.sweep.subdir=a", "one folder"),
        ("-sc install=bsh", "did you mean install=bash"),
        ("+experiment=small", "--config-dir"),
        ("sesions", "did you mean sessions"),
        ("fix the tests", "unknown command 'fix'"),
        ("model.name", "unknown command"),
    ],
)
def test_a_mistake_is_named(args, cause, workspace, monkeypatch):
    monkeypatch.chdir(workspace)  # a sweep copies the folder that it starts in
    with pytest.raises(ConfigError, match=cause):
        dispatch(args.split())


@pytest.mark.parametrize("task", ["fix the ${x} tests, a=b", "show me the tests", "修复测试"])
def test_a_task_needs_no_key(printed, task):
    assert yaml.safe_load(printed(task, "--dump-config"))["task"] == task


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ses", ["sessions"]),
        ("model=ol", ["model=ollama"]),
        ("+tools=[bash,ed", ["+tools=[bash,editor"]),
        ("tools.bash.time", ["tools.bash.timeout="]),
        ("world=ssh world.ho", ["world.host="]),
        ("hydra/launcher=job", ["hydra/launcher=joblib"]),
        ("--cfg j", ["job"]),
        ("model=nothing limits.", []),
    ],
)
def test_completion(line, expected):
    assert candidates(f"dshconf {line}") == expected


def test_completion_in_bash():
    script = """
        eval "$(dshconf -sc install=bash)"
        COMP_LINE='dshconf profile=mi' COMP_POINT=18 COMP_CWORD=1
        hydra_bash_completion
        echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout == "profile=minimal\n"
