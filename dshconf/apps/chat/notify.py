"""The control codes with which a terminal calls its user back."""

import os

_BELL = "\a"
_SHOW_TEXT = ("iTerm.app", "WezTerm", "ghostty")  # by TERM_PROGRAM; they make OSC 9 a desktop notification


def notification(text: str) -> str:
    """The bell, which multiplexers pass on and mark, unless the terminal is known to show a text."""
    shows_text = os.environ.get("TERM_PROGRAM") in _SHOW_TEXT or os.environ.get("TERM") == "xterm-kitty"
    return f"\x1b]9;{text}{_BELL}" if shows_text else _BELL
