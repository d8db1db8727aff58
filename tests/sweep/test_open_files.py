import subprocess
import sys

from suites import add_task, rows


def test_the_concurrency_is_fitted_to_the_limit_on_open_files(words, suite, out, workspace):
    add_task(suite, "a", "sleep 0.2; touch done")
    command = [sys.executable, "-m", "dshconf", *words, f"suite={suite}", "trials=16", "concurrency=200", "retries=0"]
    limited = ["bash", "-c", 'ulimit -n 128 && exec "$@"', "-", *command]
    done = subprocess.run(limited, cwd=workspace, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    assert [row["reward"] for row in rows(out)] == [1] * 16, done.stderr
    assert "at once, as this process may open only 128 files. concurrency=200 needs" in done.stderr
