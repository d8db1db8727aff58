"""What `world=ssh` adds to a step, against a real sshd on loopback."""

import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from model import Model, Reply

import dshconf

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sshd import Sshd

STEPS = 200


def step_gap(root: Path, replies: list[Reply], *overrides: str) -> float:
    """The median milliseconds from a reply's end to the next request."""
    (root / "a.py").write_text("value = 0;\n" + "other = 'some text'\n" * 200)
    with Model([*replies, Reply("done")]) as model:
        result = dshconf.run(
            "go",
            "profile=minimal",
            "limits.repeats=null",
            f"model.base_url={model.url}",
            f"workspace={root}",
            *overrides,
        )
    assert result.status == "completed", result.error
    assert b"Error:" not in model.requests[-1].body
    return statistics.median(b.first_byte - a.response_end for a, b in pairwise(model.requests)) * 1000


def edit(number: int) -> Reply:
    change = {"old_str": f"= {number};", "new_str": f"= {number + 1};"}
    return Reply(tool="str_replace_editor", args={"command": "str_replace", "path": "a.py", **change})


def main() -> None:
    steps = {
        "bash step": [Reply(tool="bash", args={"command": "echo hi"})] * STEPS,
        "bash step that prints code": [Reply(tool="bash", args={"command": "head a.py"})] * STEPS,  # secrets are sought
        "edit": [*map(edit, range(STEPS))],
    }
    with tempfile.TemporaryDirectory() as folder, Sshd(Path(folder, "sshd")) as sshd:
        os.environ |= {"DSHCONF_HOME": f"{folder}/state", "DEEPSEEK_API_KEY": "unused"}
        (root := Path(folder, "project")).mkdir()
        subprocess.run(["git", "init", "-q", root], check=True)
        for name, replies in steps.items():
            before, local, remote = sshd.logins, step_gap(root, replies), step_gap(root, replies, *sshd.words)
            print(
                f"{name}: local {local:.2f} ms, ssh {remote:.2f} ms ({remote - local:+.2f}); "
                f"connections for {STEPS} calls: {sshd.logins - before}"
            )


if __name__ == "__main__":
    main()
