import asyncio

import pytest
from approving import Person, converse, git, patched
from scripted import bash, call, editor
from support import ROOT

import dshconf
from dshconf.toolbox import Output, Tool, Toolbox, ToolCall, ToolError
from dshconf.world.base import World

LEAVE = "# outside-sandbox: the task needs it\n"

ASKS = r"""
git push --force
git push origin main -f
git push -uf origin main
git push --force-with-lease=main origin
git push origin +main
git push origin :main
git -C sub -c a=b --no-pager push --forc
git reset HEAD~1 --hard
git clean -xdf
git checkout -- .
git restore --staged --worktree .
true && git reset --hard
false || (cd sub; git reset --hard) | cat
echo "$(git reset --hard)"
echo `git reset --hard`
X=$(git reset --hard) true
cat <(git reset --hard)
if true; then git reset --hard; fi
bash -lc 'git reset --hard'
bash -c "sh -c 'git reset --hard'"
eval "git reset" --hard
env -u A B=1 sudo -u me timeout -k 1 5 /usr/bin/git reset --hard
echo x | xargs -n 1 git reset --hard
find . -name x -exec git reset --hard \;
g\it "re"set '--hard'
G="git reset"; $G --hard
git push >/dev/null -f
true && git push 2>&1 --force
bash <<< 'git reset --hard'
bash <<E⏎git reset --hard⏎E
cat <<E⏎`git reset --hard`⏎E
cat <<'E' > f && git reset --hard⏎x⏎E
git reset \⏎  --hard
git reset --hard; echo "unclosed
rm -rf .
rm -fr ./*
rm -r -- *
rm -rf {*,.*}
rm -rf .git
rm -rf "$PWD"
rm -rf $(pwd)/*
rm -rf ../project/
rm -rf "$NOT_SET"/*
rm -rf /
cd sub && rm -rf ../*
cd absent; rm -rf *
(cd /tmp); rm -rf *
for f in *; do rm -rf "$f"; done
find . -mindepth 1 -delete
find -type f -exec rm {} +
echo x > ~/note
echo x | tee -a /etc/note
cp a /opt/
"""
ORDINARY = r"""
git push -u origin main
git push --follow-tags
git push --dry-run --force
git reset --soft HEAD~1
git commit -m "git reset --hard"
git log --grep reset -- --hard
git clean -nfd
git checkout -b fix
git checkout -- sub/a
git restore --staged .
echo 'git push --force' # git reset --hard
cat <<'E' > notes⏎git reset --hard `git reset --hard`⏎E
rm -rf build *.o sub/* .cache
cd sub && rm -rf *
mkdir new; cd new; rm -rf *
cd "$(mktemp -d)" && rm -rf *
d=$(mktemp -d); rm -rf "$d"/*
for f in *.o; do rm "$f"; done
find . -name '*.pyc' -delete
find . -name '*.pyc' | xargs rm -f
ls 2>/dev/null >&2; echo x > $TMPDIR/x; echo x > /dev/stderr
cp /etc/passwd .; cp -t sub /etc/passwd; touch -r /etc/passwd a
python3 -c 'print(1 > 0)'
rm link; ln -sf /bin/sh link
"""


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "seen/outside").mkdir(parents=True)
    return tmp_path / "seen/outside"


@pytest.fixture
def words(minimal, outside):
    """Commands can see `outside`, although it may lie in the host's /tmp."""
    return [*minimal, "+bundle=[rules]", f"permissions.readable=[{outside.parent}]"]


def stopped(words, commands, tool=None):
    """The commands that the rules hold back. None of them is run."""

    async def spare(_):
        return Output("")

    async def main():
        async with dshconf.agent_for(*words) as agent:
            await agent.ctx.mount({"tool": tool} if tool else {})
            held, target = [], tool or agent.ctx.need(Toolbox).tools["bash"]
            for command in commands:
                arguments = command if tool else {"command": command.replace("⏎", "\n")}
                try:
                    await agent.ctx.perform(ToolCall("c", target, arguments, agent.ctx.need(World)), spare)
                except ToolError:
                    held.append(command)
            return held

    return asyncio.run(main())


def test_shipped_rules_stop_the_irreversible_and_nothing_ordinary(words, workspace, outside, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    (workspace / "sub").mkdir()
    (workspace / "link").symlink_to("/bin/sh")
    asks, ordinary = ASKS.strip().split("\n"), ORDINARY.strip().split("\n")
    assert stopped(words, asks + ordinary) == asks


def test_own_rules_add_to_the_shipped_ones(words):
    own = [
        "plugins.rules.deny=[{command: npm publish}]",
        "plugins.rules.ask=[{command: kubectl delete}]",
        "plugins.rules.allow=[{command: git reset}, {command: npm}]",
    ]
    mine = ["ls; npm publish", "kubectl -n x delete pod"]
    commands = [*mine, "git reset --hard && git push -f", "git reset --hard", "npm test", "kubectl get delete"]
    assert stopped([*words, *own], commands) == commands[:3]
    assert stopped([*words, *own, "permissions=full-access"], commands) == mine


def test_ask_for_all_but_a_list(words):
    own = ["plugins.rules.ask=[{tool: bash}]", "plugins.rules.allow=[{command: ls}, {command: git status}]"]
    held = ["ls; make", "ls $(make)", "ls > f", "git push origin status", "sudo ls"]
    assert stopped([*words, *own], [*held, "ls -l 2>/dev/null && git -C x status"]) == held


class Remote(Tool):
    async def __call__(self, url: str = "") -> str:
        return url


def test_mcp_tools_ask_until_allowed_and_urls_match_by_host(words):
    assert stopped(words, [{}], Remote(name="mcp__notes__add")) == [{}]
    assert stopped([*words, "plugins.rules.allow=[{tool: mcp__notes__*}]"], [{}], Remote(name="mcp__notes__add")) == []
    urls = [{"url": url} for url in ("https://me@A.example.com:8/x", "https://other.test/a.example.com")]
    assert stopped([*words, "plugins.rules.deny=[{url: '*.example.com'}]"], urls, Remote(name="fetch")) == urls[:1]


def test_the_shells_real_folder_and_variables_decide(server, words, workspace):
    (workspace / "keep").write_text("")
    steps = ['top=$PWD; cd "$(mktemp -d)"; touch a', "rm -rf *; ls | wc -l", 'rm -rf "$top"', "exit", "rm -rf *"]
    result = converse(server, words, *map(bash, steps))
    assert server.results[1] == "0"
    assert result.denied == ['rm -rf "$top"', "rm -rf *"]
    assert (workspace / "keep").exists()


def test_with_nobody_to_ask_it_denies_at_once_and_says_so(cli, server, words, logged):
    server.script(bash("git reset --hard"), "I could not.")
    done = cli(*words, "task=go", start_new_session=True)
    assert (done.returncode, done.stdout) == (0, "I could not.\n")
    assert "denied: git reset --hard" in done.stderr
    assert "nobody to ask" in server.results[0]
    assert [event["by"] for event in logged("approval/decided")] == ["nobody"]


def test_verdicts_decide_and_are_logged(server, words, workspace, logged):
    git(workspace, "init")
    (workspace / "a").write_text("old")
    git(workspace, "add", "a")
    git(workspace, "commit", "-m", "a")
    (workspace / "a").write_text("new")
    reset = bash("git reset -q --hard")
    steps = [reset, bash("cat a"), reset, reset, bash("cat a"), bash("id")]
    own = ["plugins.rules.allow=[{command: cat}]", "plugins.rules.deny=[{command: id, reason: Not here.}]"]
    converse(server, [*words, *own], *steps, person=Person("no", "always"))
    assert (server.results[1], server.results[4]) == ("new", "old")
    assert "Not here." in server.results[5]
    cat = "allow rule (command: cat)"
    by = ["approver", cat, "approver", "earlier", cat, "deny rule (command: id)"]
    assert [event["by"] for event in logged("approval/decided")] == by


def test_an_approval_names_the_folder_and_always_holds_only_there(server, words, workspace):
    (workspace / "sub").mkdir()
    person, ask = Person("always"), "plugins.rules.ask=[{command: id}]"
    result = converse(server, [*words, ask], *map(bash, ["cd sub", "id", "id", "cd ..", "id"]), person=person)
    assert ([request.folder for request in person.asked], result.denied) == ([f"{workspace}/sub", ""], ["id"])


def test_an_approved_write_outside_holds_for_one_call(server, words, workspace, outside, backend):
    (workspace / "sub").mkdir()
    person = Person("once", "once")
    steps = [
        editor("create", outside / "new/a", file_text="a"),
        bash(f"cd sub; name=b; to={outside}"),
        bash('touch $to/$name; basename "$PWD" > $to/${name%.x}; echo $EUID'),
        bash(f'python3 -c \'open("{outside}/c", "w")\''),
        editor("create", outside / "d", file_text="d"),
    ]
    converse(server, [*words, backend], *steps, person=person)
    assert {path.name: path.read_text() for path in outside.rglob("*") if path.is_file()} == {"a": "a", "b": "sub\n"}
    assert f"to={outside}" in person.asked[1].action
    assert str(outside) in person.asked[1].reason
    assert "# outside-sandbox" in server.results[3]
    assert len(person.asked) == 3


def test_secrets_stay_hidden_unless_the_approval_says_otherwise(bubblewrap, server, words, outside, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    (outside / ".ssh").mkdir()
    (outside / ".ssh/id").write_text("made-up")
    person, read = Person("once", "no", "once"), "cat ~/.ssh/id"
    steps = [editor("create", "~/.ssh/new", file_text=""), bash(f"{read} > ~/copy"), *[bash(LEAVE + read)] * 2]
    converse(server, words, *steps, bash(read), person=person)
    assert (outside / "copy").read_text() == ""
    assert not (outside / ".ssh/new").exists()
    assert ["made-up" in result for result in server.results] == [False, False, False, True, False]
    assert "including keys" in person.asked[2].reason


def test_only_what_can_be_granted_is_offered(server, words, outside):
    fails, person = bash(f'python3 -c \'open("{outside}/a", "w")\''), Person("once")
    converse(server, words, fails)
    assert "outside-sandbox" not in server.results[0]
    converse(server, [*words, "permissions=read-only"], fails, bash(f"{LEAVE}touch {outside}/a"), person=person)
    assert "outside-sandbox" not in server.results[0]
    assert not (outside / "a").exists()
    converse(server, [*words, "permissions=full-access"], bash(f"{LEAVE}echo same"), person=person)
    assert (server.results, person.asked) == (["same"], [])


def test_a_denied_path_cannot_be_read_or_written(bubblewrap, server, words, workspace):
    for name in ("app/.env", "vendor/lib"):
        (workspace / name).parent.mkdir()
        (workspace / name).write_text("made-up")
    (workspace / "link").symlink_to("app/.env")
    refused = [editor("view", "link"), bash("cd app; cat .env"), bash("echo > ../vendor/lib")]
    steps = [*refused, bash("grep -r made-up ..; sed -i s/made/x/ ../vendor/lib")]
    deny = "plugins.rules.deny=[{path: .env}, {path: vendor/, write: true}]"
    steps.insert(1, bash("cd app"))
    assert len(converse(server, [*words, deny], *steps).denied) == 3
    assert "vendor/lib:made-up" in server.results[4]
    assert ".env:made-up" not in server.results[4]
    assert (workspace / "vendor/lib").read_text() == "made-up"


def test_it_changes_nothing_that_minimal_sends(server, minimal, words):
    for overrides in (minimal, words):
        converse(server, overrides, bash("rm -f a; echo 1"), call("bash", command=" "))
    first, second = server.requests[:3], server.requests[3:]
    assert first[0].body == second[0].body
    assert [m["content"] for m in first[2].json["messages"]] == [m["content"] for m in second[2].json["messages"]]


@pytest.mark.parametrize("rule", ["git push", {}, {"comand": "ls"}, {"tool": "bash", "write": True}])
def test_a_bad_rule_is_a_config_error(words, tmp_path, rule):
    with pytest.raises(dshconf.ConfigError, match=r"plugins\.rules\.deny"):
        dshconf.run("go", *words, *patched(tmp_path, rules={"deny": [rule]}))


def test_the_example_approver(server, words, workspace):
    git(workspace, "init", "-b", "scratch/a")
    git(workspace, "commit", "--allow-empty", "-m", "a")
    git(workspace, "init", "--bare", "remote")
    git(workspace, "remote", "add", "origin", "./remote")
    steps = [bash(f"git push --force-with-lease origin scratch/a{to}") for to in ("", ":main")]
    converse(server, [*words, "--patch", str(ROOT / "examples/own_approver/patch.yaml")], *steps)
    assert git(workspace / "remote", "branch").split() == ["scratch/a"]


def test_a_denied_path_outside_is_hidden_by_every_sandbox(server, words, outside, workspace, backend):
    for file in (outside / "key", outside / "open"):
        file.write_text(f"in {file.name}\n")
    deny = f"plugins.rules.deny=[{{path: {outside}/key}}, {{path: .env}}]"
    converse(server, [*words, backend, deny], bash(f"grep -rhs in {outside} || :"))
    assert server.results == ["in open"]


def test_a_denied_file_in_the_workspace_is_hidden_or_the_run_refused(server, words, workspace, backend):
    (workspace / "a/b/c").mkdir(parents=True)
    (workspace / "a/b/c/.env").write_text("made-up")
    steps = [*words, backend, "plugins.rules.deny=[{path: .env}]"], bash("grep -rs made . || echo none")
    if backend.endswith("landlock"):
        converse(server, *steps)
        assert server.results == ["none"]
    else:
        with pytest.raises(dshconf.ConfigError, match=r"(?s)deny cannot hold.*apt install bubblewrap"):
            converse(server, *steps)
        assert server.requests == []


def test_a_sandbox_that_cannot_start_is_named_once_instead_of_prompting(server, words, tmp_path):
    program, person = tmp_path / "bwrap", Person("always")
    program.write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1\n")
    program.chmod(0o755)
    broken = ["~world.sandboxes.landlock", f"+world.sandboxes.bubblewrap.program={program}"]
    with pytest.raises(dshconf.ConfigError, match=r"uid map.*user namespaces"):
        converse(server, [*words, *broken], editor("create", "a", file_text=""), person=person)
    assert (person.asked, server.requests) == ([], [])


def test_an_approved_removal_outside_takes_the_folder_too(server, words, workspace, outside, backend):
    for name in ("gone", "moved"):
        (outside / name).mkdir()
        (outside / name / "a").touch()
    steps = bash(f"rm -rf {outside}/gone/"), bash(f"mv {outside}/moved .")
    converse(server, [*words, backend], *steps, person=Person(*["once"] * 4))
    assert (list(outside.iterdir()), (workspace / "moved/a").exists()) == ([], True)
