"""The home folder is out of sight, apart from what the work needs."""

import os
import subprocess
import sys
import tempfile

import pytest
from approving import Person, converse
from scripted import bash, editor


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
