"""`format-1` holds a sweep that release 0.1 began and Ctrl-C ended, without its logs and report. Never remake it."""

import json
import re
import shutil
from pathlib import Path

import pytest
from scripted import bash
from suites import messages, rows, write

from dshconf.apps.cli.sweep import main
from dshconf.compose.composer import HydraComposer
from dshconf.compose.sources import BUILT_IN
from dshconf.experiments.sweep import continuation, ledger, upgrade
from dshconf.util.errors import ConfigError


@pytest.fixture
def command(server, tmp_path, monkeypatch):
    """The stored command, in a copy of its folder in which only the server's port is new."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))
    for path in Path("out").rglob("*.json"):
        path.write_text(re.sub(r"http://127.0.0.1:\d+/v1", server.url, path.read_text()))
    server.fallback = lambda request: "done" if messages(request, "tool") else bash("touch done")
    return json.loads(Path("out/sweep.json").read_text())["command"]


def test_a_half_finished_sweep_of_the_first_release_is_finished(command, server, capsys):
    before = rows(Path("out"))
    assert main(command, HydraComposer()) == 0
    after = rows(Path("out"))
    assert [row["session"] for row in after[:2]] == [row["session"] for row in before]
    assert [row["reward"] for row in after] == [1] * 4 and len(server.requests) == 4
    assert "defaults changed while this sweep ran" in capsys.readouterr().out
    assert main([*command, "trials=2"], HydraComposer()) == 0 and len(rows(Path("out"))) == 8
    assert "dshconf has changed" not in capsys.readouterr().err


PATCH = "model: ollama\nlimits: {steps: 17}\nprompt: {sections: {house: true}}\n"


@pytest.mark.parametrize(
    ("words", "files", "named"),
    [
        (["tools.bash.timeout=3"], {}, "tools.bash.timeout"),
        (["permissions=read-only"], {}, "permissions.mode"),
        (["~tools.todo"], {}, "tools.todo"),
        (["prompt.sections.guidance=false"], {}, "prompt.sections.guidance"),  # taken away
        ([], {"mine.yaml": PATCH.replace("17", "18")}, "limits.steps"),
        ([], {"mine.yaml": PATCH.replace("limits: {steps: 17}", "")}, "limits.steps"),
        ([], {"mine.yaml": PATCH.replace("ollama", "anthropic")}, "model."),
        ([], {"mine.yaml": PATCH + "permissions: read-only"}, "permissions.mode"),
        ([], {"mine.yaml": PATCH + "tools: {grep: null}"}, "tools.grep"),
        ([], {"prompt/sections/house.j2": "Another style."}, "house.j2"),
        ([], {"suite/a/instruction.md": "touch more"}, "task a"),
    ],
)
def test_the_users_own_change_is_still_refused(command, server, words, files, named):
    write(Path(), files)
    changed = [word for word in [*command, *words] if (word in command) != (word in words)]
    with pytest.raises(ConfigError, match=re.escape(named)):
        main(changed, HydraComposer())
    assert not server.requests


def test_a_later_release_may_change_the_defaults_of_an_option_that_a_patch_picks(command, tmp_path, monkeypatch):
    assert main(command, HydraComposer()) == 0
    later = shutil.copytree(BUILT_IN, tmp_path / "later", ignore=shutil.ignore_patterns("*.j2"))
    for name, old, new in ("model/_local.yaml", "32768", "65537"), ("bundle/base.yaml", "retries: 5", "retries: 3"):
        (later / name).write_text((later / name).read_text().replace(old, new))
    with pytest.raises(
        ConfigError, match=r"retry\.retries.*default_window|default_window.*retry\.retries"
    ):  # as the user's folder
        main([*command, "trials=2"], HydraComposer((later,)))
    defaults = upgrade.built_in(later)
    for module in (upgrade, continuation, ledger):
        monkeypatch.setattr(module, "built_in", lambda: defaults)
    assert main([*command, "trials=2"], HydraComposer((later,))) == 0 and len(rows(Path("out"))) == 8


def test_a_built_in_value_that_a_patch_no_longer_sets_is_refused_after_an_upgrade(sweep, tmp_path, monkeypatch):
    words = "task=true", "--patch", str(write(tmp_path, {"mine.yaml": "permissions: read-only"}) / "mine.yaml")
    sweep(*words)
    later = upgrade.built_in(version="9")
    for module in (upgrade, continuation, ledger):
        monkeypatch.setattr(module, "built_in", lambda: later)
    write(tmp_path, {"mine.yaml": "limits: {steps: null}"})
    with pytest.raises(ConfigError, match=r"permissions\.mode"):
        sweep(*words)
