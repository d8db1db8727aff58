import asyncio
import os
import subprocess
import threading

import pytest

from dshconf.apps import base, stdin
from dshconf.session.config import Config


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of this process's stdin."""
    monkeypatch.setattr(stdin, "_GLANCE", 0.01)
    (reader, writer), saved = os.pipe(), os.dup(0)
    os.dup2(reader, 0)
    with open(writer, "wb", buffering=0) as file:
        yield file
    os.dup2(saved, 0)
    os.close(saved)
    os.close(reader)


def task(text=None, file=None):
    return base.Launch(Config({"task": text, "task_file": file}), None, []).task()


def finish_soon(pipe):
    threading.Timer(0.1, lambda: (pipe.write(b" late\r\n"), pipe.close())).start()


def test_piped_text_follows_the_task_however_slowly_it_ends(pipe):
    pipe.write(b"\xef\xbb\xbf  early")
    finish_soon(pipe)
    assert task("Review this") == "Review this\n\n  early late"


def test_a_silent_stdin_holds_nothing_up_and_what_comes_later_is_passed_on(pipe, capsys):
    launch = base.Launch(Config({"task": "go", "task_file": None}), None, [])
    assert launch.task() == "go"
    assert "task_file=-" in capsys.readouterr().err

    async def main():
        launch.stdin.forward((received := asyncio.Queue()).put_nowait)
        finish_soon(pipe)
        return await received.get()

    assert asyncio.run(main()) == " late"


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="needs /proc")
def test_a_slow_program_in_a_pipeline_is_waited_for(pipe):
    with subprocess.Popen(["sh", "-c", "sleep 0.3; echo slow"], stdout=pipe):
        pipe.close()
        assert task("go") == "go\n\nslow"


def test_a_program_that_writes_and_ends_while_it_is_looked_for_is_heard(pipe, monkeypatch):
    def gone():
        pipe.write(b"just now"), pipe.close()
        return ""

    monkeypatch.setattr(stdin, "_producer", gone)
    assert task("go") == "go\n\njust now"


def test_a_dash_waits_for_a_slow_producer(pipe):
    finish_soon(pipe)
    assert task("go", "-") == "go\n\n late"


def test_an_empty_stdin_adds_nothing(pipe, tmp_path):
    pipe.close()
    (tmp_path / "task").write_text("from a file\n")
    assert (task("go"), task(file=str(tmp_path / "task"))) == ("go", "from a file")
