import asyncio
import gc
import json
import random

import pytest
from approving import converse, patched
from scripted import bash, call, editor

import dshconf
from dshconf.apps.conversation.user_shell import user_shell_of
from dshconf.plugins.secrets.files import RemoteFiles
from dshconf.session.events import AssistantMessage
from dshconf.toolbox import ToolProgress
from dshconf.tools.clip import Clip
from dshconf.util import secret_detection
from dshconf.util.secrets import Secrets, settled
from dshconf.world.base import World

SECRET, MASK = "Zq7w9Xk2Vb5nLp3t", "[secret:DB_PASSWORD]"
ENV = f"DEBUG=true\nDB_PASSWORD={SECRET}\n"


@pytest.fixture
def dotenv(workspace):
    (workspace / ".env").write_text(ENV)
    return workspace / ".env"


@pytest.fixture
def nothing_leaks(server, home):
    yield
    stored = b"".join(path.read_bytes() for path in home.glob("sessions/*"))
    for data in (stored, *(request.body for request in server.requests)):
        assert not [at for at in range(len(SECRET) - 4) if SECRET[at : at + 5].encode() in data]


def masked(file, text=None):
    secrets = Secrets()
    for found in secret_detection.in_file(file, is_template=False):
        secrets.add(*found)
    return secrets.mask(file if text is None else text)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("export API_KEY='a1$b2#c3d4' # note\r\n", "export API_KEY='[secret:API_KEY]' # note\r\n"),
        ('# OLD_TOKEN = "tok-12345678"', '# OLD_TOKEN = "[secret:OLD_TOKEN]"'),
        ("URL=postgres://app:p%40ss-w0rd@db:5432/app", "URL=postgres://app:[secret:URL]@db:5432/app"),
        ("URL=redis://:postgres@db/postgres", "URL=redis://:[secret:URL]@db/postgres"),
        ("URL=https://x.test/a?api_key=k1e2y3k4e5&b=1", "URL=https://x.test/a?api_key=[secret:URL]&b=1"),
        ("STRIPE=sk_live_4eC39HqLyjWDarjtT1zdp7dc", "STRIPE=[secret:STRIPE]"),
        ("PASS=postgres\nUSER=postgres", "PASS=[secret:PASS]\nUSER=postgres"),
        ("# hint: 'tis\nPASS=a1b2c3d4 # it\nB=''", "# hint: 'tis\nPASS=[secret:hint] # it\nB=''"),
        ("URL=amqp://me:a1/b2+c3d4@mq/", "URL=amqp://me:[secret:URL]@mq/"),
        ("PASSWORD=пароль-2024", "PASSWORD=[secret:PASSWORD]"),
        ('KEY="-----A-----\nMIIEv1QIBA\nDANBgkq2hk\n"', 'KEY="-----A-----\n[secret:KEY]\n[secret:KEY#2]\n"'),
        ("//r.test/:_authToken=npm_a1b2c3d4\nfund=false", "//r.test/:_authToken=[secret:_authToken]\nfund=false"),
        ("machine h login me password a1b2c3d4", "machine h login me password [secret:password]"),
        ("https://me:a1b2c3d4@h.test", "https://me:[secret:login]@h.test"),
    ],
)
def test_secrets_are_found_as_people_write_them(line, shown):
    assert masked(line) == shown


@pytest.mark.parametrize(
    ("file", "text", "shown"),
    [
        (f"""CREDENTIALS='{{"type":"service","private_key":"{SECRET}"}}'""", f"service {SECRET}", "service [secret:"),
        ("PASSWORD=pässwörd-9", json.dumps("pässwörd-9"), '"[secret:'),
    ],
)
def test_a_secret_is_masked_as_json_shows_it(file, text, shown):
    assert masked(file, text).startswith(shown)


@pytest.mark.parametrize(
    ("line", "secrets"),
    [
        (f"-API_KEY={SECRET}\r", [SECRET]),
        (f"./a/old.txt:3:export STRIPE_KEY='{SECRET}' # live", [SECRET]),
        (f'    12  # SECRET_KEY="{"a1b2" * 8}"', ["a1b2" * 8]),
        (f"-//r.test/:_authToken={SECRET}", [SECRET]),
        (f"+CONN=Server=x;Password={SECRET};", [SECRET]),
        (f"o\thttps://me:{SECRET}@h.test (push) https://x{SECRET}@h.test", [SECRET, f"x{SECRET}"]),
        ('-KEY="-----BEGIN PRIVATE KEY-----\n-MIIEvQIBADANBgkq\n------END PRIVATE KEY-----"', ["MIIEvQIBADANBgkq"]),
        ("DB_PASSWORD=hunter22 redis://:hunter33@db", ["DB_PASSWORD=hunter22", "://:hunter33"]),
        (f"KNOWN=sk_live_{SECRET}\nOTHER=sk_test_{SECRET}", [f"sk_live_{SECRET}"]),
        (f'API_KEY = "{SECRET}"\nf(API_KEY="{SECRET}")\napi_key={SECRET}\nAPI_KEY=getS3KeyV2(b64)', []),
        (f"CACHE_KEY=v1-{'a1b2' * 10}\nTOKEN_HASH={SECRET}\nPUBLIC_KEY={SECRET}\nAPI_KEY=${{S3_V2_K8S_A1}}", []),
        ("DB_PASSWORD=postgres\nAPI_KEY=your-key-goes-here-1\nPASSWORD_HASHER=argon2id\nSSH_KEY=~/.ssh/id_25519", []),
        ("docker://python:3.11-slim@sha256:ab ssh://git@h.test postgres://app:password@db http://h:80/a1b2c3@d", []),
    ],
)
def test_output_gives_away_only_unmistakable_secrets(line, secrets):
    found = secret_detection.in_output(f"a=1\n{line}\n", "KNOWN".__eq__)
    assert [secret.before + secret.value for secret in found] == secrets


def test_ordinary_words_and_settings_are_left_alone():
    settings = """MAX_TOKENS=100000\nCACHE_KEY=users\nSECRET_MODE=true\nKEY_FILE=certs/key-2024.pem\nAUTHOR=Jo-Ann2
    SSH_KEY=~/.ssh/id_ed25519\nURL=http://localhost:3000/pkg/@me\nAPI_TOKEN=${OTHER}\nLLM=claude-sonnet-4-5-20250929"""
    assert masked(settings) == settings
    prose = "the password of postgres is changeme in development"
    assert masked("A_PASS=password\nB_PASS=postgres\nSECRET=changeme\nKEY=development", prose) == prose


def test_no_cut_splits_a_secret():
    secrets, rng = Secrets(), random.Random(1)
    secrets.add(SECRET, "DB_PASSWORD")
    for _ in range(300):
        text = "".join(rng.choice([".", "…" * 9, "\n", SECRET]) for _ in range(40))
        clip = Clip(rng.randrange(2, 200))
        clip.add(text.encode())
        for part in clip.text(lambda _: ""), settled(text[: rng.randrange(len(text))]):
            assert not secrets.mask(part).replace(MASK, "").strip(".…\n")


def test_programs_get_the_values_and_the_model_gets_masks(shell, backend, monkeypatch, workspace, nothing_leaks):
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{SECRET}@localhost/app")
    assert shell("env | grep ^DATABASE_URL | tee seen", overrides=[backend]) == [
        "DATABASE_URL=postgres://app:[secret:DATABASE_URL]@localhost/app"
    ]
    assert SECRET in (workspace / "seen").read_text()


def test_a_file_that_appears_or_changes_during_a_command_counts(shell, backend, workspace, nothing_leaks):
    (workspace / "seed").write_text(SECRET[::-1])
    make = 'mkdir -p a/b; echo "DB_PASSWORD=$(rev seed)" > a/b/.env.local; printf %7990s; rev seed; seq 9999; rev seed'
    change = "echo API_KEY=$(seq -sx 9) >> a/b/.env.local; seq -sx 9"
    results = shell("ls -l", make, change, overrides=[backend])
    assert results[1].endswith(MASK) and results[2] == "[secret:API_KEY]"


def test_the_task_and_a_setting_are_masked_and_the_setting_resumes(server, minimal, dotenv, monkeypatch, nothing_leaks):
    monkeypatch.setenv("URL", f"amqp://me:{SECRET}@localhost")
    server.script("done", bash("echo ${#BROKER}"), "done")
    first = dshconf.run(f"Why does {SECRET} fail?", *minimal, "+world.env.BROKER=${oc.env:URL}")
    dshconf.run("go", f"resume={first.session}")
    assert server.results == [str(len(SECRET) + 20)]


def test_editing_a_masked_file_keeps_its_values(play, dotenv, workspace, logged, nothing_leaks):
    line = f"DB_PASSWORD={MASK}"
    results = play(
        editor("view", ".env"),
        editor("str_replace", ".env", old_str=line, new_str=f"PORT=1\n{line}"),
        editor("create", "copy", file_text=line),
        bash(f"echo '{line}' > .env"),
        editor("create", "docs", file_text="[secret:NAME]"),
    )
    assert line in results[0] and all("is a mask" in result for result in results[2:4])
    assert dotenv.read_text() == f"DEBUG=true\nPORT=1\nDB_PASSWORD={SECRET}\n"
    assert sorted(path.name for path in workspace.iterdir()) == [".env", "docs"]
    assert line in logged("tool/result")[1]["meta"]["diff"]


def test_a_mask_from_before_a_restart_is_not_written_either(server, minimal, dotenv, workspace):
    first = converse(server, minimal, bash("cat .env; rm .env.none"))
    dotenv.unlink()
    converse(server, [f"resume={first.session}"], editor("create", ".env", file_text=MASK), bash(f"echo {MASK} > a"))
    assert not list(workspace.iterdir())


def test_a_file_that_was_moved_before_a_restart_stays_masked(server, minimal, dotenv, workspace, nothing_leaks):
    dotenv.write_text(f"{ENV}STRIPE=sk_live_Mv1eD2ke3Yt4Ok5e\n")
    first = converse(server, minimal, bash("cat .env; mv .env old"))
    edit = editor("str_replace", "old", old_str=MASK, new_str=f"{MASK} # old")
    converse(server, [f"resume={first.session}"], bash("cat old"), edit, editor("create", "new", file_text=MASK))
    assert server.results[1] == server.results[0] and not (workspace / "new").exists()
    assert f"={SECRET} # old\n" in (workspace / "old").read_text()


def test_output_is_masked_unless_its_value_is_a_fixture(play, backend, workspace, nothing_leaks):
    fixture, own = "API_KEY=Fx1tU2re3Va4lu5e", "API_KEY=Ow1nV2al3Ue4x5yz"
    (workspace / "test_a.py").write_text(f'ENV = """\n{fixture}\n"""\n')
    (workspace / "old").write_text(f"-DB_PASSWORD={SECRET}\n")
    (workspace / ".pypirc").write_text("[pypi]\npassword = pypi-a1b2c3d4\n")
    results = play(
        bash("seq 9000; cat old; printf %7990s ."),
        bash("grep -h = test_a.py old .pypirc"),
        editor("create", "own.txt", file_text=own),
        bash("cat own.txt"),
        overrides=[backend, "tools.bash.max_output=16000"],
    )
    assert results[1].splitlines()[1:] == [fixture, f"-DB_PASSWORD={MASK}", "password = [secret:password]"]
    assert results[3] == own


def test_a_mask_that_only_a_subagent_met_is_not_written(play, workspace, nothing_leaks):
    (workspace / "old").write_text(ENV)
    steps = call("subagent", task="look"), bash("cat old"), MASK, editor("create", "new", file_text=MASK)
    assert "is a mask" in play(*steps, overrides=["+tools=[subagent]"])[-1]
    assert not (workspace / "new").exists()


def test_the_users_own_command_is_masked_too(minimal, workspace, nothing_leaks):
    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            return await (await user_shell_of(agent)).run("cat old")

    (workspace / "old").write_text(ENV)
    assert MASK in asyncio.run(main())


def test_a_value_that_the_model_wrote_itself_reaches_its_command(shell, dotenv, workspace, nothing_leaks):
    shell("cat .env", f"echo {SECRET} > own")
    assert (workspace / "own").read_text() == f"{SECRET}\n"


def test_other_tools_hooks_and_spilled_output_are_masked(play, dotenv, workspace, tmp_path, caplog, nothing_leaks):
    (workspace / "long").write_text("".join(f"{'.' * size}{SECRET}{'.' * 50}\n" for size in range(10, 50)))
    hooks = {"PostToolUse": [{"matcher": "Grep", "hooks": [{"command": f"cat .env >&2; exit {n}"} for n in (1, 2)]}]}
    results = play(
        call("grep", pattern="Zq"),
        editor("view", "long"),
        call("job", action="start", command="head -c 32 .env; touch half; sleep 0.3; tail -c +33 .env"),
        bash("until [ -e half ]; do sleep 0.01; done"),
        call("job", action="read", id=1),
        call("job", action="wait", id=1),
        bash("seq 9000; cat .env; seq 9000"),
        bash("grep -h PASSWORD $TMPDIR/output-*"),
        overrides=[
            *("tools=[bash,editor,grep,jobs]", "+bundle=[guards,hooks]", "tools.grep.max_line=40"),
            *("tools.editor.max_output=40", *patched(tmp_path, hooks={"hooks": hooks})),
        ],
    )
    assert MASK in results[0] and MASK in results[4] + results[5] and results[7] == f"DB_PASSWORD={MASK}"
    assert MASK in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize("reading", [call("grep", pattern="Zq"), editor("view", "long")])
def test_a_line_is_cut_around_a_secret_that_has_only_just_appeared(play, workspace, nothing_leaks, reading):
    gc.collect()  # a cut goes round the secrets of every live session
    (workspace / "long").write_text(f"{'.' * 30}{SECRET}{'.' * 50}\n")
    (workspace / "seed").write_text(ENV)
    overrides = ["tools=[bash,editor,grep]", "tools.grep.max_line=40", "tools.editor.max_output=80"]
    assert "." * 30 in play(bash("cp seed .env"), reading, overrides=overrides)[1]


def test_live_output_holds_back_half_a_secret(server, minimal, dotenv, workspace):
    shown = []

    def hear(progress):
        shown.append(progress.text)
        (workspace / str(len(shown))).touch()

    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            agent.ctx.on(ToolProgress, hear)
            await agent.run("go")

    wait = "until [ -e {} ]; do sleep 0.01; done".format
    server.script(bash(f"head -c 32 .env; {wait(1)}; tail -c +33 .env; {wait(2)}"), "done")
    asyncio.run(main())
    assert shown == ["DEBUG=true\nDB_PASSWORD=", f"{MASK}\n"]


@pytest.mark.parametrize("place", ["web", ".worktrees/fix", ".worktrees/fix/web"])
def test_the_rest_of_the_project_counts_from_a_subfolder_or_a_worktree(server, minimal, workspace, place):
    for folder in (".git", "api", ".worktrees/fix/.git", place):
        (workspace / folder).mkdir(parents=True, exist_ok=True)
    (workspace / "api/.env").write_text("API_KEY=Zq7w9Xk2Vb5nLp3t")
    server.script(bash(f"cat {workspace}/api/.env"), "done")
    dshconf.run("go", *minimal, f"workspace={workspace / place}", "permissions=full-access")
    assert server.results == ["API_KEY=[secret:API_KEY]"]


def test_a_remote_world_is_searched_by_a_command(server, minimal, dotenv, workspace):
    (workspace / "node_modules").mkdir()
    (workspace / "node_modules/.env").write_text("A=b")

    async def main():
        async with dshconf.agent_for(*minimal, "+world.env.THERE=1") as agent:
            files = RemoteFiles(agent.ctx.need(World), [".env"], ["node_modules"], [str(workspace)])
            return await files.changed(), await files.changed()

    (variables, files), (_, again) = asyncio.run(main())
    assert (variables["THERE"], files, again) == ("1", [(f"{workspace}/./.env", ENV.encode())], [])


def test_that_command_looks_up_to_the_top_of_the_repository(minimal, dotenv, workspace):
    for name in ("app/src", "other"):
        (workspace / name).mkdir(parents=True)
    (workspace / "other/.env").write_text("A=b")

    async def main():
        async with dshconf.agent_for(*minimal, f"workspace={workspace}/app/src", "permissions=full-access") as agent:
            return (
                await RemoteFiles(agent.ctx.need(World), [".env"], [], [agent.ctx.need(World).workspace]).changed()
            )[1]

    assert asyncio.run(main()) == []
    (workspace / ".git").mkdir()
    assert asyncio.run(main()) == [(f"{workspace}/./.env", ENV.encode())]


@pytest.mark.parametrize("data", [ENV.encode("utf-16"), b"#" * 40_000 + ENV.encode()], ids=["binary", "long"])
def test_that_command_reads_any_file_whole(minimal, workspace, data):
    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            return await RemoteFiles(agent.ctx.need(World), [".env"], [], [str(workspace)]).changed()

    (workspace / ".env").write_bytes(data)
    assert [content for _, content in asyncio.run(main())[1]] == [data.replace(b"\0", b"")]


def test_signed_reasoning_that_holds_a_secret_is_dropped_and_not_altered(server, minimal, dotenv):
    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            await agent.log.secrets.update()
            return [agent.log.append(AssistantMessage(opaque={"thinking": text})).opaque for text in ("Hm.", SECRET)]

    assert asyncio.run(main()) == [{"thinking": "Hm."}, {}]


def test_harbors_tasks_see_everything(shell, dotenv):
    assert shell("cat .env", overrides=["patch=[harbor]", "world.keep_background=false"]) == [ENV.strip()]


def test_an_export_is_owner_only_and_masked(shell, dotenv, cli, tmp_path):
    shell("cat .env")
    (out := tmp_path / "out.json").touch(0o644)
    cli("export", "last", f"out={out}")
    assert (out.stat().st_mode & 0o777, MASK in json.dumps(json.loads(out.read_text()))) == (0o600, True)


@pytest.mark.parametrize(
    "override",
    [
        "+model.params.api_key=madeUp7f3k9q2m",
        "+world.env.CHECK='API_TOKEN=madeUp7f3k9q2m ./check'",
        "+model.params.proxy='http://me:madeUp7f3k9q2m@127.0.0.1'",
        "+model.params.words=[--token,madeUp7f3k9q2m]",
    ],
)
def test_a_literal_secret_in_the_config_is_not_saved(override):
    saved = str(dshconf.agent_for(override).config.saved())
    assert ("madeUp" in saved, saved.count("<not saved>")) == (False, 1)


def test_a_session_with_such_a_secret_goes_on_once_it_is_given_again(server, minimal, home):
    server.script("one", "two")
    session = dshconf.run("go", *minimal, "+model.params.api_key=madeUp7f3k9q2m").session
    with pytest.raises(dshconf.ConfigError, match="api_key holds a secret"):
        dshconf.run("more", f"resume={session}")
    dshconf.run("more", f"resume={session}", "model.params.api_key=madeUp7f3k9q2m")
    assert [request.json["api_key"] for request in server.requests] == ["madeUp7f3k9q2m"] * 2
    assert "madeUp" not in (home / f"sessions/{session}.jsonl").read_text()


@pytest.mark.parametrize(
    "data", [ENV.encode("utf-16"), f"\ufeff{ENV}".encode("utf-16-be"), b"A=1\r\n" + ENV.encode("utf-16-le")]
)
def test_a_file_as_powershell_saves_it(play, dotenv, nothing_leaks, data):
    dotenv.write_bytes(data)
    shown, narrowed, _ = play(bash("cat .env"), bash("tr -d '\\0' <.env"), editor("view", ".env"))
    assert "[secret:DB_PASSWORD" in shown and SECRET[:5] not in shown.replace("\ufffd", "") and MASK in narrowed
