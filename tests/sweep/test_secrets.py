from scripted import bash

SECRET = "Zq7w9Xk2Vb5nLp3t"


def test_a_sweeps_results_hold_no_secret_and_are_owner_only(sweep, server, workspace, out):
    (workspace / ".env").write_text(f"API_KEY={SECRET}\n")
    server.script(bash("cat .env | tee notes"), "done")
    sweep("task=go", "verify=grep . notes")
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    masked = {path.parent.name for path in files if b"[secret:API_KEY]" in path.read_bytes()}
    assert masked >= {"sessions", "verifier"}
    private = [out, out / "report.html", out / "results.csv", out / "results.jsonl"]
    assert not [path for path in private if path.stat().st_mode & 0o077]
