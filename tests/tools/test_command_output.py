"""What the model reads of a command, from `bash` and from `job`."""

import asyncio
import sys
from importlib import resources

import pytest
import yaml
from scripted import OWN_TIMEOUT, bash, briefly, call
from support import require

import dshconf
from dshconf.kernel import Context
from dshconf.toolbox import ToolProgress
from dshconf.tools.buffering import PipeSafe
from dshconf.tools.command_output import new_clip
from dshconf.tools.screen import rendered

SECRET = "made-up-4f9a81c27be03d56"
JOBS = "tools=[bash,jobs]"


def job(action, **more):
    return call("job", action=action, **({} if action == "start" else {"id": 1}), **more)


def test_progress_frames_do_not_crowd_out_the_text(play):
    command = r"echo first; printf 'a %d%%\r' {1..9000}; printf '\nmiddle\n'; printf '\e[32mb %d\r' {1..9000}"
    results = play(bash(command), job("start", command=command), job("wait"), overrides=[JOBS, "+bundle=[guards]"])
    assert results[0] == "first\na 9000%\nmiddle\nb 9000"
    assert results[2] == f"{results[0]}\n[job 1: exited with code 0]"


def test_a_line_among_megabytes_of_frames_is_kept(shell):
    frames = r"printf '%0100d\r' {1..15000}"
    assert shell(f"{frames}; echo; echo warning; {frames}") == [f"{15000:0100}\nwarning\n{15000:0100}"]


@pytest.mark.parametrize("shift", range(0, 12, 3))
def test_a_cut_splits_no_escape_code(shift):
    clip = new_clip(Context(), 1000)
    clip.add(b"a" * shift + b"\x1b[38;5;196m\x1b[0m" * 100_000 + b"z" * shift)
    assert clip.text(lambda size: "gap", rendered) == f"{'a' * shift}\ngap\n{'z' * shift}"


def test_a_clone_leaves_one_line_for_each_phase(shell):
    require("git")
    make = "git init -q a; cd a; for n in {1..120}; do echo $n >$n; done; git add .; git commit -qm x; cd .."
    identity = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=a"
    _, result = shell(f"{identity}; {make}", "git clone file://$PWD/a b", overrides=["tools.bash.terminal=true"])
    assert result.count("Receiving objects") == 1 and len(result) < 600


@pytest.mark.parametrize(
    "command",
    [
        r"printf '%s\rxx' $(cut -d= -f2 .env)",
        r"printf '%s\b\bxx' $(cut -d= -f2 .env)",
        "grep --color=always 4f9a .env",
        r"grep --color=always 4f9a .env | tr '\n' '\b'; echo x",
    ],
)
def test_a_secret_that_is_coloured_or_drawn_over_stays_masked(play, command):
    write = f"echo DB_PASSWORD=$(echo {SECRET[::-1]} | rev) >.env; "
    results = play(bash(write + command), job("start", command=command), job("wait"), overrides=[JOBS])
    for result in results[0], results[2]:
        assert "DB_PASSWOR" in result and SECRET[10:20] not in result


def test_half_an_escape_code_waits_for_the_next_read(play):
    results = play(
        job("start", command=r"printf 'a\e[3'; touch up; until [ -e go ]; do sleep 0.01; done; echo 1mb"),
        bash("until [ -e up ]; do sleep 0.01; done"),
        job("wait", seconds=0.05),
        bash("touch go"),
        job("wait"),
        overrides=[JOBS],
    )
    assert [results[2].split("\n")[0], results[4].split("\n")[0]] == ["a", "b"]


@pytest.mark.parametrize(("terminal", "answer"), [("false", "pipe"), ("true", "tty")])
def test_a_setting_gives_commands_a_terminal(shell, backend, terminal, answer):
    probe = "test -t 1 && test -t 2 && echo tty || echo pipe; echo a >/dev/stderr; echo b >/dev/stdout"
    results = shell(probe, "echo c >/dev/tty", overrides=[backend, f"tools.bash.terminal={terminal}"])
    assert results == [f"{answer}\na\nb", "c"]


def test_c_and_perl_keep_their_order_and_show_their_output_at_a_timeout(play, shell, workspace, clock):
    require("gcc"), require("perl")
    body = 'puts("1"); fputs("2\\n", stderr); puts("3"); if (count > 1) fopen("paused", "w"), pause();'
    (workspace / "a.c").write_text(f"#include <stdio.h>\n#include <unistd.h>\nint main(int count) {{ {body} }}")
    perl = r"""perl -e 'print "1\n"; warn "2\n"; print "3\n"; kill 9, $$'"""
    (workspace / "python").symlink_to(sys.executable)
    python = """./python -c 'import os; os.system("./a.out")'"""
    built, piped, killed, started = shell("gcc -w a.c && echo 0 && ./a.out && echo 4", "echo 5", perl, python)
    assert started == "1\n2\n3"
    assert (built, piped, killed[:6]) == ("0\n1\n2\n3\n4", "5", "1\n2\n3\n")
    clock.skip_when((workspace / "paused").exists, 30)
    assert play(briefly("./a.out paused", 30), overrides=[OWN_TIMEOUT])[-1].startswith("1\n2\n3\n[timed out")


@pytest.mark.parametrize(
    ("command", "is_piped"),
    [
        ("yes $(printf %099d 7) | head -c 200000000", True),
        ("cd src && A=1 /bin/echo 'a; b | c' 2>&1 # make; it", True),
        ('for i in $(seq 9); do\n  echo "$i; x" >&2\ndone', True),
        ("python - <<'END' | tee log\nperl()\nEND\nls", True),
        ("make |& tail -3", True),
        ("cat <<END\ntext\nEND\n./a.out", False),
        ("echo a; if ruby a.rb; then ls; fi", False),
        ("ls || $CC", False),
        ("python build.py", False),
        ("python slow.py | head", False),
        ("(echo a; sleep 99) | tr a b", False),
        ("tail -f log | grep x &", False),
    ],
)
def test_only_a_command_that_holds_nothing_back_gets_the_pipe(command, is_piped):
    row = yaml.safe_load((resources.files("dshconf.conf") / "tools/bash.yaml").read_text())["bash"]
    assert PipeSafe(**row["pipe_safe"]).covers(command) == is_piped


def test_python_keeps_its_order_and_shows_its_output_before_it_is_killed(shell):
    script = "import os, sys; print(1); print(2, file=sys.stderr); print(3); os.kill(os.getpid(), 9)"
    (result,) = shell(f"{sys.executable} -c '{script}'", overrides=["permissions=full-access"])
    assert result.startswith("1\n2\n3\n")


def test_a_flood_arrives_whole_after_a_program_made_its_output_non_blocking(shell):
    unblock = f"{sys.executable} -c 'import os; os.set_blocking(1, False)'"
    _, flood, after = shell(
        unblock, "head -c 50000000 /dev/zero | tr '\\0' x", "echo ok", overrides=["permissions=full-access"]
    )
    assert ("[49984000 bytes left out" in flood, flood[-1], after) == (True, "x", "ok")


def test_a_cancelled_commands_output_reaches_the_model(server, minimal, workspace):
    (workspace / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    live = []

    async def main():
        async with dshconf.agent_for(*minimal) as agent:
            turn = asyncio.create_task(agent.run("go"))
            agent.ctx.on(ToolProgress, lambda _: turn.cancelling() or turn.cancel())
            agent.ctx.on(ToolProgress, lambda progress: live.append(progress.text))
            await asyncio.wait([turn])
            await agent.run("go on")

    server.script(bash("grep --color=always 4f9a .env; sleep 60"), "done")
    asyncio.run(main())
    (result,) = server.results
    assert live == ["DB_PASSWORD=[secret:DB_PASSWORD]\n"]
    assert result.startswith("DB_PASSWORD=[secret:DB_PASSWORD]\nError: this call was interrupted")


def test_a_call_may_set_its_timeout_only_where_it_is_offered(play):
    slow = call("bash", command="echo on; sleep 60", timeout=120_000)
    assert "Bad arguments" in play(slow)[0]
    offered = ["+tools.bash.parameters.timeout=Seconds.", "tools.bash.timeout=0.1", "tools.bash.max_timeout=0.5"]
    assert "timed out after 0.5 s" in play(slow, overrides=offered)[-1]
