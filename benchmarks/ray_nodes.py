"""A sweep on local Ray nodes, against the default launcher on the same cores (Linux only).

Everything runs in a network of its own that has only loopback, and Ray has a home and a temp folder of its own. The
nodes are up before the clock starts. The command's own CPU for a trial is what limits a large cluster.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import race
from sweep import CONCURRENCY, Conversations, Timing, sweep

ADDRESS = "127.0.0.1:6379"
_ALONE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
_RAY_ENV = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}


def start_node(root: Path, number: int, cpus: int) -> None:
    (home := root / f"node-{number}").mkdir()
    argv = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--node-ip-address=127.0.0.1"]
    argv += [f"--num-cpus={cpus}", "--num-gpus=0", "--object-store-memory=100000000", "--disable-usage-stats"]
    argv += [f"--min-worker-port={20000 + number * 100}", f"--max-worker-port={20099 + number * 100}"]
    head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={root / 'ray'}"]
    argv += [f"--address={ADDRESS}"] if number else head
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(root / "tmp"), "PYTHONUNBUFFERED": "1"}
    with (log := home / "log").open("w") as output:
        node = subprocess.Popen(argv, cwd=home, env=env | _RAY_ENV, stdout=output, stderr=output)
    while "block forever" not in log.read_text():
        assert node.poll() is None, log.read_text()
        time.sleep(0.2)


def on_ray(nodes: int, trials: int) -> Timing:
    """The nodes share this machine's cores, and have one Ray CPU each at least."""
    cpus = max(len(os.sched_getaffinity(0)) // nodes, 1)
    words = ["hydra/launcher=ray", f"hydra.launcher.ray.init.address='{ADDRESS}'"]
    with race.scratch() as root:
        try:
            for number in range(nodes):
                start_node(root, number, cpus)
            return sweep(Conversations(10), trials, max(CONCURRENCY, 2 * nodes * cpus), words, _RAY_ENV)
        finally:
            race.end_descendants()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=600, help="of ten commands each; default: 600")
    parser.add_argument("--nodes", default="2,4", help="default: 2,4")
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    if not (options := parser.parse_args()).alone:
        os.execvp("bwrap", [*_ALONE, sys.executable, *sys.argv, "--alone"])
    default = sweep(Conversations(10), options.trials, max(CONCURRENCY, 2 * len(os.sched_getaffinity(0))))
    print(f"the default launcher: {options.trials / default.wall:.1f} trials/s", flush=True)
    for nodes in map(int, options.nodes.split(",")):
        ray = on_ray(nodes, options.trials)
        print(
            f"{nodes} Ray nodes: {options.trials / ray.wall:.1f} trials/s, {default.wall / ray.wall:.2f} of that; the "
            f"first request after {ray.first_request:.1f} s; {ray.cpu:.1f} s of CPU in the command itself",
            flush=True,
        )


if __name__ == "__main__":
    main()
