"""The files that go into a task's container: this very dshconf, the user's own files, and what installs the rest."""

from __future__ import annotations

import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from dshconf.compose.sources import BUILT_IN
from dshconf.experiments.sweep.remote import own_files
from dshconf.session.config import Config
from dshconf.util import extras
from dshconf.util.errors import Failure

_PACKAGE = Path(__file__).parents[1]
_ONLY_FOR_REPORTS = ("mpmath",)


def add_code(folder: Path, config: Config) -> None:
    shutil.copytree(_PACKAGE, folder / "lib/dshconf", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(BUILT_IN, folder / "lib/dshconf/conf", dirs_exist_ok=True)
    for name, path in own_files(config).items():
        (folder / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "conf" / name)


def add_installer(folder: Path, machine: str, packages: Sequence[str]) -> None:
    """A static uv for that processor, and our dependencies at the versions that are installed here."""
    extras.require("harbor", "uv")
    needs = map(Requirement, importlib.metadata.requires("dshconf") or ())
    wanted = [str(need) for need in needs if "extra" not in str(need.marker) and need.name not in _ONLY_FOR_REPORTS]
    (folder / "requirements.txt").write_text("\n".join([*wanted, *packages]))
    versions = {found.name: found.version for found in reversed([*importlib.metadata.distributions()])}
    (folder / "constraints.txt").write_text("\n".join(f"{name}=={version}" for name, version in versions.items()))
    shutil.copyfile(_PACKAGE / "harbor/install.sh", folder / "install.sh")

    fetch = [sys.executable, "-P", "-m", "uv", "pip", "install", "--quiet", f"uv=={versions['uv']}"]
    fetch += [f"--python={sys.executable}", f"--python-platform={machine}-unknown-linux-musl", "--target=fetched"]
    if (done := subprocess.run(fetch, cwd=folder, capture_output=True, text=True)).returncode:
        raise Failure(f"cannot fetch uv for {machine}: {done.stderr.strip()}")
    shutil.copyfile(folder / "fetched/bin/uv", folder / "uv")
    shutil.rmtree(folder / "fetched")
