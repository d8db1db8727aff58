"""The bytes that keys send on a Linux console, which is the terminal that pyte emulates."""

import re

_PLAIN = {
    "enter": "\r",
    "return": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "esc": "\x1b",
    "backspace": "\x7f",
    "space": " ",
}
_CODES = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "1~", "insert": "2~", "delete": "3~", "end": "4~"}
_CODES |= {"pageup": "5~", "pagedown": "6~"}
_CODES |= {f"f{n}": code for n, code in enumerate("[A [B [C [D [E 17~ 18~ 19~ 20~ 21~ 23~ 24~".split(), 1)}  # noqa: SIM905
_NAMED = _PLAIN | {name: f"\x1b[{code}" for name, code in _CODES.items()}


def pressed(key: str) -> str:
    """For a character, a name such as `PageUp`, or `Ctrl-C` and `Alt-X`. Raises `KeyError` for any other."""
    if len(key) == 1:
        return key
    if control := re.fullmatch(r"(?:ctrl[-+]|control[-+]|c-|\^)([@-_a-z])", key, re.IGNORECASE | re.ASCII):
        return chr(ord(control[1]) & 0x1F)
    if alt := re.fullmatch(r"(?:alt[-+]|m-)(.)", key, re.IGNORECASE):
        return f"\x1b{alt[1].lower()}"
    return _NAMED[re.sub(r"[ _-]|^arrow", "", key.lower())]
