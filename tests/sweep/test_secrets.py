import pytest
from scripted import bash

import dshconf
from dshconf.experiments.sweep.stored_command import without_secrets
from dshconf.util.errors import ConfigError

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


def test_a_secret_in_an_override_is_not_stored(sweep, server, out, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", f"{SECRET}env")
    given = f"world.env.API_TOKEN={SECRET}one", f"verify=test -e done || echo {SECRET}env"
    header = f"model.headers={{authorization:'Bearer {SECRET}two',x-route:{SECRET}three}}"
    sweep("task=touch done", *given, header, "limits.steps=5,6", f"world.env.DB=pg://me:{SECRET}@db/x")
    assert server.requests[0].headers["x-route"] == f"{SECRET}three"
    assert not [path for path in out.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert "world.env.API_TOKEN=_not_saved_" in (out / "report.html").read_text()
    with pytest.raises(ConfigError, match=r"give world\.env\.API_TOKEN= again"):
        dshconf.rescore(out)
    assert [row["reward"] for row in dshconf.rescore(out, *given, "world.env.DB=x").rows] == [1, 1]
    assert SECRET not in (out / "sweep.json").read_text()
    sweep("task=touch done", f"+model.params.api_key={SECRET}", f"out={out}1")
    assert not [name for name in ("sweep.json", "report.html") if SECRET in (out.with_name("out1") / name).read_text()]
    with pytest.raises(ConfigError, match="holds a secret") as refusal:
        sweep("task=touch done", f"world.env.API_TOKEN={SECRET}a,{SECRET}b", f"out={out}2")
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (f"model.base_url=http://me:{SECRET}@127.0.0.1/v1", "model.base_url=http://me:_not_saved_@127.0.0.1/v1"),
        (f"+model.params.api_key={SECRET}", "+model.params.api_key=_not_saved_"),
        (f"+a.args=[--token,{SECRET}]", "+a.args=[--token,_not_saved_]"),
        (f"world.env.DB_PASSWORD='it\\'s {SECRET}'", "world.env.DB_PASSWORD=_not_saved_"),
        ("model.headers.authorization='Bearer ${oc.env:MINE}'", None),
        ("model.key_env=OPENAI_API_KEY", None),
        ("model.max_tokens=1000,2000", None),
        ("task=Fix the token=parser", None),
        ("--patch=keys.yaml", None),
    ],
)
def test_only_secrets_leave_the_stored_command(typed, stored):
    assert without_secrets([typed]) == [stored or typed]
