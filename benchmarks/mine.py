"""Time `dshconf mine` on a long history in which no commit needs a test run: python benchmarks/mine.py [COMMITS]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

commits = int(sys.argv[1]) if sys.argv[1:] else 20_000
with tempfile.TemporaryDirectory() as folder:
    repo = Path(folder, "repo")
    subprocess.run(["git", "init", "-qb", "main", repo], check=True)
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.com> {n} +0000\ndata <<END\nChange {n}\nEND\n"
        f"M 644 inline {'tests' if n % 3 else 'src'}/{n % 40}/{n % 2000}.py\ndata <<END\nx = {n}\nEND\n"
        for n in range(commits)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo, input=stream.encode(), check=True)
    overrides = [f"workspace={repo}", "verify=pytest", f"out={folder}/out", f"commits={commits}"]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "dshconf", "mine", *overrides],
        env=os.environ | {"DSHCONF_HOME": folder + "/home"},
        check=False,
    )
    print(f"{commits:,} commits in {time.perf_counter() - started:.1f} s")
