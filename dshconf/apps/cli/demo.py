"""The demo: a turn in a scratch copy of a small broken project."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import attrs

from dshconf.apps.base import Launch
from dshconf.apps.cli.run import Run
from dshconf.models.scripted import ScriptedModel


@attrs.frozen(kw_only=True)
class Demo(Run):
    """The `demo` command: a run on a scratch copy of a small project."""

    files: dict[str, str]

    def run(self, launch: Launch) -> int:
        scripted = isinstance(launch.composer.build(launch.config, "model"), ScriptedModel)
        folder = Path(tempfile.mkdtemp(prefix="dshconf-demo-")).resolve()
        for name, text in self.files.items():
            (folder / name).write_text(text, encoding="utf-8")
        if scripted:
            print("The model is SCRIPTED. The loop, shell, editor, sandbox and log are real.", file=sys.stderr)
        print(f"Working in a scratch copy: {folder}\n", file=sys.stderr)
        return super().run(attrs.evolve(launch, config=launch.config.changed({"workspace": str(folder)})))
