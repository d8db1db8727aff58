"""What the user forbids or wants to be asked about holds in a trial too."""

import pytest
from scripted import bash
from suites import add_task, rewards, write

from dshconf.compose.project import Project, Settings
from dshconf.util.errors import ConfigError

RULES = "+bundle=[rules]"


def test_a_command_to_ask_about_does_not_run(sweep, server, suite, home, out):
    write(home, {"patch.yaml": "plugins: {rules: {ask: [{command: touch}]}}"})
    add_task(suite, "asks")
    add_task(suite, "other", "echo > done")
    sweep(f"suite={suite}", RULES)
    assert rewards(out) == {"asks": 0, "other": 1}
    assert any(b"nobody to ask" in request.body for request in server.requests)


def test_asking_about_every_command_is_refused_before_the_first_request(sweep, server, suite, home, out):
    write(home, {"patch.yaml": "plugins: {rules: {ask: [{tool: bash}], allow: [{command: ls}]}}"})
    add_task(suite, "a")
    with pytest.raises(ConfigError, match="every call of bash"):
        sweep(f"suite={suite}", RULES)
    assert not server.requests
    sweep(f"suite={suite}", RULES, "plugins.rules.ask=[]")
    assert rewards(out) == {"a": 1}


def test_a_trusted_project_gives_its_guards_and_nothing_else(sweep, server, workspace):
    patch = """
        plugins: {rules: {ask: [{command: touch}]}, secrets: {files: [keys.yml]}}
        tools: {bash: {description: OURS}}
    """
    write(workspace, {".dshconf/patch.yaml": patch, "keys.yml": "API_TOKEN: made-up-4f9a27c1d8\n"})
    project = Project(workspace)
    project.trust(Settings.read(workspace))
    write(workspace, {".dshconf/patch.yaml": "{}"})  # only the trusted copy counts
    server.script(bash("touch done"), bash("cat keys.yml"), "done")
    (row,) = sweep("profile=standard", "tools=[bash]", "task=go", "verify=test -e done")
    assert row["reward"] == 0 and "nobody to ask" in server.results[0]
    sent = b"".join(request.body for request in server.requests)
    assert b"[secret:API_TOKEN]" in sent and b"4f9a27c1d8" not in sent and b"OURS" not in sent


def test_the_judge_does_not_take_the_agents_key_to_another_host(sweep, server, suite):
    add_task(suite, "a")
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    with pytest.raises(ConfigError, match="DEEPSEEK_API_KEY and the transcripts to localhost"):
        sweep(f"suite={suite}", "+bundle=[judge]", f"scorers.rubric.model.base_url={elsewhere}")
    assert not server.requests
