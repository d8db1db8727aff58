import random

import pytest

from dshconf.tools.screen import rendered


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("a\tb\n\n c \n", "a\tb\n\n c \n"),
        ("1%\r50%\r100%, done.\nnext", "100%, done.\nnext"),
        ("a\r\nb\r\r\nc\r", "a\nb\nc"),
        ("abcdef\rxy", "xycdef"),
        ("remote: 10%\x1b[K\rok\x1b[K\n", "ok\n"),
        ("long line\x1b[2K\x1b[1Gshort", "short"),
        ("Building ... \x1b[?25l-\b \b\\\b \bdone\x1b[?25h\n", "Building ... done\n"),
        ("\x1b[1;31mred\x1b(B\x1b[m \x1b[38:5:1m文\x1b[0m\a", "red 文"),
        ("\x1b]8;;http://a.example\x1b\\link\x1b]8;;\x1b\\\x1b]0;title\a", "link"),
        ("a 1%\nb 1%\n\x1b[2Aa 9%\nb 9%\n", "a 9%\nb 9%\n"),
        ("kept\nx\ny\n\x1b[2F\x1b[Jz", "kept\nz"),
        ("error\x1b[H\x1b[2J\x1b[3Jafter", "error\nafter"),
        ("a\x1b7bbb\x1b8c", "acbb"),
        ("N\bNA\bA_\bM", "NAM"),
        ("\x1b[99A\x1b[99D\bx\x1b[" + "9" * 5000 + "Cy", "x" + " " * 159 + "y"),
    ],
)
def test_text_is_what_a_terminal_leaves(printed, left):
    assert rendered(printed) == left


def test_any_codes_give_text_of_a_bounded_size_without_them():
    rng = random.Random(0)
    codes = [f"\x1b[{number}{letter}" for number in ("", 1, 2, 99999, "1;2", "?25") for letter in "ABCDEFGHJKmsu"]
    for _ in range(300):
        text = rendered("".join(rng.choices([*codes, *["text", "\r", "\n", "\b"] * 10], k=60)))
        assert not set(text) & set("\r\b\x1b") and len(text) < 60 * 170
