"""`output_schema=FILE`, and a subagent's `schema`."""

import json

import pytest
from scripted import bash, call

import dshconf

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@pytest.fixture
def schema(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA, indent=1), encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "schema.json"


def last_said(request):
    return request.json["messages"][-1]["content"]


def test_an_answer_that_does_not_fit_is_sent_back_and_a_fence_is_dropped(server, minimal, schema):
    server.script(bash("true"), "There are 3.", '{"count": "3"}', '```json\n{"count": 3}\n```')
    result = dshconf.run("count", *minimal, f"output_schema={schema}")
    assert (result.status, result.text) == ("completed", '{"count": 3}')
    assert '"required":["count"]' in last_said(server.requests[0])
    assert "$.count: '3' is not of type 'integer'" in last_said(server.requests[3])


def test_the_run_fails_and_prints_no_answer_if_none_fits(server, minimal, schema, cli):
    server.script("no", "{}", '{"count": NaN}')
    done = cli(*minimal, "task=count", f"output_schema={schema}")
    assert (done.returncode, done.stdout) == (1, "") and "the answer does not fit the schema" in done.stderr


def test_it_holds_through_a_resume_from_elsewhere_and_a_replay_needs_no_file(server, minimal, schema, cli, monkeypatch):
    monkeypatch.chdir(schema.parent)
    server.script('{"count": 1}', "two", '{"count": 2}', "in words")
    session = dshconf.run("count", *minimal, "output_schema=schema.json").session
    monkeypatch.chdir("/")
    assert dshconf.run("again", f"resume={session}").text == '{"count": 2}'
    schema.unlink()
    assert dshconf.run("explain", f"resume={session}", "output_schema=null").text == "in words"
    assert cli("replay", session).returncode == 0


@pytest.mark.parametrize(
    ("text", "problem"), [("{", "not a JSON object"), ("[]", "not a JSON object"), ('{"type": "x"}', r"at \$.type")]
)
def test_a_bad_schema_is_refused_before_any_request(server, minimal, schema, text, problem):
    schema.write_text(text)
    with pytest.raises(dshconf.ConfigError, match=f"output_schema=.*{problem}"):
        dshconf.run("count", *minimal, f"output_schema={schema}")
    assert not server.requests


def test_a_reference_to_an_address_is_not_fetched(server, minimal, schema):
    schema.write_text(json.dumps({"$ref": f"{server.url}/schema"}))
    server.script("{}")
    result = dshconf.run("count", *minimal, f"output_schema={schema}", "plugins.answer.retries=0")
    assert result.status == "failed" and "Unresolvable" in result.error and len(server.requests) == 1


def test_a_subagent_keeps_to_its_own_schema_and_not_to_its_parents(server, minimal, schema):
    numbers = json.dumps({"type": "array"})
    server.script(
        *(call("subagent", task="list", schema=numbers), "one", "[1]"),
        *(call("subagent", task="talk"), "prose"),
        *(call("subagent", task="list", schema=numbers), "a", "b", "c"),
        *(call("subagent", task="list", schema="{"), '{"count": 1}'),
    )
    assert dshconf.run("count", *minimal, "+tools=[subagent]", f"output_schema={schema}").status == "completed"
    fitting, free, unfit, unstarted = server.results
    assert (fitting, free) == ("[1]", "prose")
    assert "does not fit the schema" in unfit and "not a JSON object" in unstarted
