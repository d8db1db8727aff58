"""JSON as editors keep settings: with comments and trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

from dshconf.util.errors import ConfigError
from dshconf.util.text import read_text

_DEEPEST = 50
_STRING = r'("(?:\\.|[^"\\\n])*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)|\xa0")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def read_json(path: Path) -> Any:
    """A file that a user wrote. An error names the line, and quotes nothing."""
    text = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), read_text(path))
    try:
        level = [value := json.loads(_LAST_COMMA.sub(r"\1", text))]
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except ValueError:
        raise ConfigError(f"{path} holds a number that is too long") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    for _ in range(_DEEPEST + 1):
        nested = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = [child for children in nested for child in children]
    if level:
        raise ConfigError(f"{path} is nested too deeply")
    return value
