"""What the editor does in the standard profile only."""

import pytest
from scripted import editor

import dshconf


@pytest.fixture
def standard(server, minimal):
    def standard(*steps, overrides=()):
        server.script(*steps, "done")
        assert dshconf.run("go", *minimal[1:], "~plugins.checkpoints", *overrides).status == "completed"
        return server.results

    return standard


def test_replace_all_keeps_each_places_line_ends(standard, workspace):
    (workspace / "f").write_bytes(b"aaa\r\nb\naa\naa")
    change = {"old_str": "aa", "new_str": "x\ny"}
    results = standard(editor("str_replace", "f", **change), editor("str_replace", "f", **change, replace_all=True))
    assert results[0].endswith("or set replace_all.") and results[1].endswith("in 3 places.")
    assert (workspace / "f").read_bytes() == b"x\r\nya\r\nb\nx\ny\nx\ny"


def test_minimal_has_none_of_it(play, workspace):
    (workspace / "f").write_text("a a")
    steps = (
        editor("view", "f"),
        editor("create", "f", file_text=""),
        editor("str_replace", "f", old_str="a", replace_all=True),
    )
    results = play(*steps, overrides=["+bundle=[guards]"])
    assert "never overwrites" in results[1] and "Bad arguments" in results[2]
    assert (workspace / "f").read_text() == "a a"


def test_create_replaces_only_a_file_that_is_as_it_was_seen(standard, workspace):
    (file := workspace / "f").write_bytes(b"old\r\n")
    (other := workspace / "g").write_text("old")

    def meanwhile(_):
        other.write_text("the user's")
        return editor("create", "g", file_text="lost")

    create = editor("create", "f", file_text="new\ntext\n")
    results = standard(create, editor("view", "f"), create, editor("view", "g"), meanwhile)
    assert "View it first" in results[0] and "has changed" in results[4]
    assert (file.read_bytes(), other.read_text()) == (b"new\r\ntext\r\n", "the user's")


@pytest.mark.parametrize(("window", "last"), [(1_000_000, 3000), (100_000, 816)])
def test_a_view_is_sized_to_the_window(standard, workspace, window, last):
    (workspace / "f").write_text(("x" * 40 + "\n") * 3000)
    (result,) = standard(editor("view", "f"), overrides=[f"model.context_window={window}"])
    assert f"lines 1-{last} of 3000" in result
