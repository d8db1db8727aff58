import json

import pytest
from scripted import failure
from suites import add_task, messages

import dshconf
from dshconf.util.errors import ConfigError, Failure

QUESTION = "Did it use touch, or ${say} {{ so }} in [a] \"'quote'\"? \\"
DOLLAR_A_REPLY = "model.prices.deepseek-flash={input:0,cached:0,output:100000}"


def answer(request):
    return json.dumps({"reason": "It says so.", "answer": "touch done" in messages(request, "user")[0], "step": 1})


def test_a_scan_keeps_to_its_budget_goes_on_and_adds_a_model_labelled_tag(sweep, server, suite, out, cli):
    for name, command in {"a": "touch done", "b": "true", "c": "touch done"}.items():
        add_task(suite, name, command)
    sweep(f"suite={suite}", "check=false")
    spent, model = (out / "spent.txt").read_text(), (f"model.base_url={server.url}", DOLLAR_A_REPLY, "retry_wait=0")
    server.requests.clear()
    server.fallback = answer
    server.script(failure(401))
    with pytest.raises(Failure, match="3 transcript"):
        dshconf.scan(out, QUESTION, *model, tag="touches", concurrency=1)
    server.script("Perhaps.")
    with pytest.raises(Failure, match=r"2 transcript.*budget=2"):
        dshconf.scan(out, QUESTION, *model, tag="touches", budget=2, concurrency=1)
    assert len(server.requests) == 3 and messages(server.requests[0], "user")[0].endswith(QUESTION)

    done = cli("scan", out, f"question={QUESTION}", *model, "tag=touches", "budget=9")
    assert done.returncode == 0 and "touches (model-labelled)" in done.stdout, done.stderr
    assert len(server.requests) == 5 and (out / "spent.txt").read_text() == spent
    result = dshconf.report(out)
    assert {row["task"]: row["tag:touches"] for row in result.rows} == {"a": True, "b": False, "c": True}
    assert {each["tag"] for each in result.tags if each["model_labelled"]} == {"touches"}

    refused = {
        "another question": {"tag": "touches"},
        "name of a tagger": {"tag": "timeout"},
        "letters, digits": {"tag": "../x"},
        "budget cannot be kept": {"model.name": "unpriced"},
    }
    for problem, settings in refused.items():
        with pytest.raises(ConfigError, match=problem):
            dshconf.scan(out, "Other?", *model, **settings)
    assert len(server.requests) == 5
