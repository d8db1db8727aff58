"""What must hold with no option set, and that every shipped row gives way to a user's."""

import asyncio
import json

import pytest
from approving import Person, converse, git
from scripted import bash, call, editor
from support import require

import dshconf
from dshconf.compose.composer import HydraComposer
from dshconf.session.events import Usage


@pytest.fixture
def standard(minimal):
    require("rg")
    require("git")
    return [*minimal, "profile=standard"]


def test_writing_the_hooks_or_config_of_a_new_repository_needs_approval(server, minimal, workspace):
    steps = [
        bash("git init -q && git config user.name T && echo x > .gitignore && echo x > .git/config.old"),
        editor("create", ".git/hooks/pre-push", file_text="x"),
        bash("echo x > .git/hooks/pre-commit"),
        bash("echo 'signingkey = x' >> .git/config; echo '[core]pager = more' >> .git/config"),
    ]
    require("git")
    person = Person()
    converse(server, minimal, *steps, person=person)
    assert server.results[0] == "(no output)" and len(person.asked) == 3
    assert not any((workspace / ".git/hooks" / name).exists() for name in ("pre-push", "pre-commit"))
    assert "more" not in (workspace / ".git/config").read_text()


@pytest.mark.parametrize("rule", ["ask=[{path: private}]", "deny=[{tool: grep, path: private}]"])
def test_a_wide_grep_holds_back_what_a_rule_guards(server, standard, workspace, rule):
    (workspace / "private").mkdir()
    (workspace / "private/a.txt").write_text("needle CLASSIFIED")
    (workspace / "open.txt").write_text("needle")
    searches = [call("grep", pattern="needle", **more) for more in ({}, {"include": "private/*"}, {"path": "private"})]
    person = Person("once")
    converse(server, [*standard, f"plugins.rules.{rule}"], *searches, person=person)
    assert server.results[0].startswith("open.txt\n1:needle\n")
    assert all("guard private/a.txt" in result and "CLASSIFIED" not in result for result in server.results[:2])
    assert ("CLASSIFIED" in server.results[2]) == len(person.asked) == rule.startswith("ask")


def test_plan_mode_asks_only_about_what_could_succeed(server, standard, workspace):
    git(workspace, "init", "-q")
    (workspace / "a").write_text("work")
    git(workspace, "add", "a")
    person = Person()
    steps = map(bash, ["git reset --hard", "rm -rf *", "git push --force"])
    converse(server, standard, *steps, person=person, before=["/plan"])
    assert [request.action for request in person.asked] == ["git push --force"]
    assert (workspace / "a").read_text() == "work"


@pytest.mark.parametrize("profile", ["minimal", "standard", "web"])
def test_bash_recommends_an_ampersand_only_without_the_job_tool(profile):
    tools = HydraComposer().compose([f"profile={profile}"])["tools"]
    assert ("&" in tools["bash"]["description"]) == ("jobs" not in tools)


def test_commands_inherit_no_abbreviated_secret(shell, monkeypatch):
    for name in ("DB_PASS", "SMTP_PASSWD", "BORG_PASSPHRASE", "MYSQL_PWD", "GITHUB_PAT"):
        monkeypatch.setenv(name, "CLASSIFIED")
    monkeypatch.setenv("TESTS_PASSED", "kept")
    [listing] = shell("env | grep -E 'CLASSIFIED|kept'")
    assert listing == "TESTS_PASSED=kept"


def test_a_long_openai_request_costs_more():
    composer = HydraComposer()
    model = composer.build(composer.compose(["model=openai", "model.base_url=http://127.0.0.1:9"]), "model")
    costs = [model.prices[model.name].cost(Usage(tokens, 1000)) for tokens in (272_000, 300_000)]
    assert costs == pytest.approx([0.272 * 8 + 0.04, 0.3 * 16 + 0.06])


@pytest.mark.parametrize("profile", ["standard", "web"])
def test_every_row_can_be_replaced_by_a_subclass(server, standard, workspace, tmp_path, profile):
    composer, module = HydraComposer(), f"own_{profile}_rows"
    words = [*standard, f"profile={profile}"]
    source = ["from hydra.utils import get_class"]

    def replaced(node):
        if not isinstance(node, dict):
            return node
        node = {key: replaced(child) for key, child in node.items()}
        if "_target_" in node:
            source.append(f"class Own{len(source)}(get_class({node['_target_']!r})): pass")
            node["_target_"] = f"{module}.Own{len(source) - 1}"
        return node

    tree = composer.compose(words).tree
    patch = {key: replaced(node) for key, node in tree.items() if isinstance(node, dict)}
    (tmp_path / f"{module}.py").write_text("\n".join(source))
    (tmp_path / "own.yaml").write_text(json.dumps(patch))
    words += ["--patch", str(tmp_path / "own.yaml")]

    async def main():
        async with dshconf.agent_for(*words) as agent:
            return await agent.run("go"), agent.ctx.rows

    child = call("subagent", task="look"), call("grep", pattern="edit|shell", files_only=True), "report"
    server.script(bash("echo shell > a"), editor("create", "b", file_text="edit"), *child, "done")
    result, mounted = asyncio.run(main())
    config = composer.compose(words)
    assert result.text == "done" and server.requests[4].json["messages"][-1]["content"] == "a\nb"
    assert sorted(mounted) == sorted(key for key, _ in config.rows())
    assert all(type(composer.build(config, key)).__module__ == module for key in [*mounted, "app"])


@pytest.mark.parametrize("name", ["checkpoints", "session_commands", "retry", "resume", "fingerprint"])
def test_a_patch_removes_a_row(server, standard, workspace, tmp_path, name):
    (tmp_path / "less.yaml").write_text(f"plugins: {{{name}: null}}")
    words = [*standard[:3], "profile=web", "--patch", str(tmp_path / "less.yaml")]
    assert name not in HydraComposer().compose(words)["plugins"]
    assert converse(server, words, bash("touch a")).text == "done" and (workspace / "a").exists()
