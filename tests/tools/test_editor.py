import os

import pytest
from scripted import bash, editor


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"all:\n\tcc\n", "all", "any", b"any:\n\tcc\n"),
        (b"x=1\r\ny=2\r\n", "x=1\ny=2", "x=3\nz\ny=4", b"x=3\r\nz\r\ny=4\r\n"),
        (b"x\r\ny\r\n", "\ny", "", b"x\r\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nb", b"a\r\nb\nb\nc\r\n"),
        (b"a\rb\r", "a\nb", "c\nd", b"c\rd\r"),
        (b"\xef\xbb\xbfone", "one", "文", b"\xef\xbb\xbf" + "文".encode()),
        (b"caf\xe9 one", "one", "two", b"caf\xe9 two"),
        ("é one\r\n".encode("utf-16"), "one", "文\n2", "é 文\r\n2\r\n".encode("utf-16")),
        (b"a {{ x }} b", "{{ x }}", r"\1 ${y}", rb"a \1 ${y} b"),
    ],
)
def test_replacing_keeps_every_other_byte(play, workspace, before, old, new, after):
    (workspace / "f").write_bytes(before)
    play(editor("str_replace", workspace / "f", old_str=old, new_str=new, view_range=None))
    assert (workspace / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        (b"a\r\nb\r\n", 1, b"a\r\nn\r\nb\r\n"),
        (b"\xef\xbb\xbfa\n", 0, b"\xef\xbb\xbfn\na\n"),
        (b"a", 1, b"a\nn"),
        (b"a\n", 1, b"a\nn\n"),
        (b"", 0, b"n\n"),
        (b"a\rb\r", 1, b"a\rn\rb\r"),
    ],
)
def test_inserting(play, workspace, before, line, after):
    (workspace / "f").write_bytes(before)
    play(editor("insert", "f", insert_line=line, new_str="n"))
    assert (workspace / "f").read_bytes() == after


def test_mode_and_links_stay(play, workspace):
    for name in ("script", "twin"):
        (workspace / name).write_text("one")
        (workspace / name).chmod(0o755)
    (workspace / "soft").symlink_to("script")
    os.link(workspace / "twin", workspace / "hard")
    play(*(editor("str_replace", name, old_str="one", new_str="2") for name in ("soft", "hard")))
    assert (workspace / "soft").is_symlink()
    files = {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in workspace.iterdir()}
    assert files == dict.fromkeys(["script", "twin", "soft", "hard"], ("2", 0o755))


def test_a_file_that_alone_is_writable_stays_so_for_the_shell(play, backend, tmp_path):
    path = tmp_path / "user/notes"
    path.write_text("one\n")
    steps = bash("true"), editor("str_replace", path, old_str="one", new_str="longer"), bash(f"echo two >> {path}")
    play(*steps, overrides=[backend, f"permissions.writable=[{path}]"])
    assert path.read_text() == "longer\ntwo\n"


def test_create_makes_folders_and_never_overwrites(play, workspace):
    _, again = play(editor("create", "a/b/f", file_text="one"), editor("create", "a/b/f", file_text="two"))
    assert "already exists" in again
    assert (workspace / "a/b/f").read_text() == "one"


def test_refusals_say_why_and_change_nothing(play, workspace):
    files = {"f": b"def a():\n    pass\n\ndef total(x):\n    return x\npass\n", "bin": b"\0\1", "latin": b"\xe9 x"}
    for name, data in files.items():
        (workspace / name).write_bytes(data)
    os.mkfifo(workspace / "pipe")
    cases = {
        "starts at line 4:\n     4  def total(x):": editor("str_replace", "f", old_str="def total(y):\n  return y"),
        "at lines 2, 6": editor("str_replace", "f", old_str="pass"),
        "needs a value for old_str": editor("str_replace", "f"),
        "from 0 to 6": editor("insert", "f", insert_line=9, new_str="x"),
        "view_range must be": editor("view", "f", view_range=[9, 10]),
        "is binary": editor("view", "bin"),
        "special file": editor("view", "pipe"),
        "does not exist": editor("view", "nope"),
        "only ASCII can be matched": editor("str_replace", "latin", old_str="\ufffd x"),
        "is not UTF-8": editor("str_replace", "latin", old_str="x", new_str="é"),
    }
    for expected, result in zip(cases, play(*cases.values()), strict=True):
        assert result.startswith("Error: ")
        assert expected in result
    assert {name: (workspace / name).read_bytes() for name in files} == files


def test_views(play, workspace):
    (workspace / "f").write_text("".join(f"line {n}\n" for n in range(1, 100_001)))
    for folder in ("a/b/c", ".git", "node_modules"):
        (workspace / folder).mkdir(parents=True)
    os.mkfifo(workspace / "p")
    end, whole, listing = play(
        editor("view", "f", view_range=[99_999, 200_000]), editor("view", "f"), editor("view", ".")
    )
    assert end.split("\n")[1:] == [" 99999  line 99999", "100000  line 100000", "[The file ends at line 100000.]"]
    assert len(whole) < 16_500
    assert "For the rest, use view_range [" in whole
    assert listing.split("\n")[1:] == [f"{row[0]}\t{workspace}/{row[1:]}" for row in ("da", "da/b", "ff", "?p")]


def test_both_tools_see_the_same_temp_folder(play, server, backend):
    def temp(request):
        return request.json["messages"][3]["content"]

    results = play(
        bash("echo one > $TMPDIR/a; echo $TMPDIR"),
        lambda request: editor("str_replace", f"{temp(request)}/a", old_str="one", new_str="two"),
        bash("cat $TMPDIR/a"),
        overrides=[backend],
    )
    assert results[2] == "two"


def test_another_commands_argument_is_refused_unless_it_is_only_filled_in(play, workspace):
    (workspace / "f").write_text("a\na\nb\n")
    _, *refused, _ = play(
        editor("view", "f"),
        editor("str_replace", "f", old_str="b", file_text="c"),
        editor("str_replace", "f", old_str="a", new_str="c", replace_all=True, view_range=[1, 1]),
        editor("insert", "f", insert_line=1, old_str="b", new_str="c"),
        editor("create", "f", file_text="c", insert_line=1),
        editor("create", "f", file_text="c", old_str="b"),
        editor("create", "g", file_text="", new_str="c"),
        editor("str_replace", "f", old_str="b", new_str="", file_text="", insert_line=0, view_range=[0, 0]),
        overrides=["+bundle=[guards]", "tools.editor.overwrite=true", "+tools.editor.parameters.replace_all=All."],
    )
    assert all("does not take" in result for result in refused)
    assert [(path.name, path.read_text()) for path in workspace.iterdir()] == [("f", "a\na\n\n")]
