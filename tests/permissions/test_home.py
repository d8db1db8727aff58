"""The home folder is out of sight, apart from what the work needs."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile

import pytest
from approving import Person, converse
from scripted import bash, editor
from support import require

import dshconf
from dshconf.world.base import World, run


@pytest.fixture
def user(tmp_path):
    return tmp_path / "user"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_a_read_elsewhere_asks(server, minimal, backend, user):
    for name in ("other/notes", ".vault-token", ".ssh/id", "work/own"):
        put(user / name, f"made-up {name}\n")
    person = Person("no", "once", "once", "once")
    steps = [
        bash(
            "cat own; echo ~/other; sh -c 'cat $0/other/notes $0/.vault-token' ~ 2>/dev/null".replace(
                "' ~", "' $(echo ~)"
            )
        ),
        bash("cat ~/.vault-token"),
        bash("cat ../other/no*"),
        editor("view", "~/other/notes"),
        bash("grep -rhs made ~ | sort"),
        bash("cat ~/.ssh/id ~/absent"),
    ]
    converse(server, [*minimal, backend, f"workspace={user}/work"], *steps, person=person)
    seen = [[line.rpartition(" ")[2] for line in result.split("\n") if "made-up" in line] for result in server.results]
    assert seen == [["work/own"], [], ["other/notes"], ["other/notes"], [".vault-token", "other/notes", "work/own"], []]
    assert len(person.asked) == 4
    assert person.asked[2].action == f"read {user}/other/notes"


def test_programs_on_path_work_and_show_nothing_else(shell, backend, user, workspace, monkeypatch):
    script = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../{}"\n'.format
    put(user / "manager/shims/shimmed", script("versions/1/word"))
    put(user / "manager/versions/1/word", "a")
    put(user / "apps/tool-1/bin/linked", script("lib/word"))
    put(user / "apps/tool-1/lib/word", "b")
    (user / "apps/tool").symlink_to("tool-1")
    put(user / "project/bin/script", "#!/bin/sh\nprintf c")
    put(user / "dotfiles/git", "[user]\nname = d")
    (user / ".gitconfig").symlink_to("dotfiles/git")
    (user / ".local/bin").mkdir(parents=True)
    (user / ".local/bin/linked").symlink_to(user / "apps/tool/bin/linked")
    for name in ("project/.env", "project/lib/x", ".local/share/app/token", "dotfiles/token", "private/lib/token"):
        put(user / name, "made-up")
    (workspace / "bin").symlink_to(user / "private/lib")  # as an earlier session might have left it
    with tempfile.TemporaryDirectory(dir="/tmp") as venv:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        folders = [user / "manager/shims", user / ".local/bin", user / "project/bin", f"{venv}/bin", workspace / "bin"]
        monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))
        python = "python -c 'import sys; print(sys.prefix)'"
        commands = "shimmed; linked; script; git config user.name", python, "grep -rls made-up ~"
        results = shell(*commands, overrides=[backend, "~plugins.rules"])
    assert results[:2] == ["abcd", venv]
    assert "/" not in results[2]


def test_a_toolchain_folder_around_the_home_changes_nothing_in_it(shell, backend, user, monkeypatch):
    put(user / "bin/tool", "#!/bin/sh\nprintf works")
    put(user / "token", "made-up")
    monkeypatch.setenv("PATH", f"{user}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(user.parent))
    [result] = shell("tool; cat ~/token", overrides=[backend, "~plugins.rules"])
    assert result.startswith("works") and "made-up" not in result


def editable_installs(user):
    """A venv whose `tool` imports from three checkouts, each linked as another build tool does it."""
    venv = user / "venvs/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    for name in ("flat/whole/__init__.py", "flat/single.py", "nested/src/inner.py", "mapped/found/__init__.py"):
        put(user / name, "")
    for name in ("flat/.env", "flat/settings.py", "flat/tests/__init__.py", "nested/notes", "mapped/other/__init__.py"):
        put(user / name, "made-up")
    put(site / "_single.pth", f"{user}/flat")
    put(site / "inner.pth", f"{user}/nested/src\n")
    put(site / "__editable__.found.pth", "import __editable___found_finder")
    finder = f"MAPPING: dict = {{'found': '{user}/mapped/found'}}\nimport sys; sys.path.append('{user}/mapped')"
    put(site / "__editable___found_finder.py", finder)
    put(venv / "bin/tool", f"#!{venv}/bin/python\nimport whole, single, inner, found\nprint('imported')")
    return venv / "bin/tool"


def test_editable_installs_on_path_show_only_their_code(shell, backend, user, monkeypatch):
    (user / ".local/bin").mkdir(parents=True)
    (user / ".local/bin/tool").symlink_to(editable_installs(user))
    site = user / ".local/lib/python3.11/site-packages"
    for name, record, text in [("program", "../../../bin/program,,\n", "shown"), ("library", "", "made-up")]:
        put(site / f"{name}.pth", f"{user}/{name}")
        put(site / f"{name}-1.dist-info/direct_url.json", "{}")
        put(site / f"{name}-1.dist-info/RECORD", f"{record}{name}.pth,,\n")
        put(user / name / "code.py", text)
    monkeypatch.setenv("PATH", f"{user}/.local/bin:{os.environ['PATH']}")
    results = shell("tool; cat ~/program/code.py", "grep -rls made-up ~", overrides=[backend, "~plugins.rules"])
    assert results[0] == "imported\nshown" and "/" not in results[1]


def test_a_program_from_npm_link_shows_only_its_code(server, shell, backend, user, monkeypatch):
    require("node")
    tool, helper, modules = user / "src/tool", user / "src/helper", user / ".npm-global/lib/node_modules"
    put(tool / "package.json", '{"bin": {"tool": "./cli.js"}, "dependencies": {"helper": "*", "hoisted": "*"}}')
    put(
        tool / "cli.js", "#!/usr/bin/env node\nconsole.log(require('./lib/a') + require('helper') + require('hoisted'))"
    )
    put(helper / "package.json", '{"main": "dist/b.js", "files": ["dist"]}')
    for word, path in (("a", "tool/lib/a.js"), ("b", "helper/dist/b.js"), ("c", "node_modules/hoisted/index.js")):
        put(user / "src" / path, f"module.exports = '{word}'")
    for name in ("tool/.env", "tool/.git/config", "tool/keys.json", "helper/notes/x", "other/x"):
        put(user / "src" / name, "made-up")
    links = {modules / "@me/tool": tool, tool / "node_modules/helper": helper, tool / "planted": user / "src/other"}
    for link, target in (links | {user / ".npm-global/bin/tool": modules / "@me/tool/cli.js"}).items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))
    monkeypatch.setenv("PATH", f"{user}/.npm-global/bin:{os.environ['PATH']}")
    assert shell("tool", "grep -Rhs made-up $(echo ~); true", overrides=[backend])[0] == "abc"
    assert "made-up" not in str(server.results)


def test_a_program_named_by_its_path_alone_sees_its_installation(minimal, backend, user, workspace):
    tool = editable_installs(user)
    (workspace / "planted").symlink_to(tool)

    async def main():
        async with dshconf.agent_for(*minimal, backend) as agent:
            world = agent.ctx.need(World)
            assert (await run(world, [str(tool)])).stdout == b"imported\n"
            assert (await run(world, ["cat", str(tool)])).status
            with contextlib.suppress(OSError):
                assert (await run(world, [str(workspace / "planted")])).status

    asyncio.run(main())
