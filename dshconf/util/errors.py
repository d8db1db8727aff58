"""The errors that users see as one line, without a traceback."""

from collections.abc import Iterable

MALFORMED = (ValueError, RecursionError, OverflowError)  # what decoders raise for bad, deep or huge values


class Failure(Exception):
    """The job could not be done. The command exits with status 1."""

    status = 1


class ConfigError(Failure):
    """The command line or the config is wrong. The command exits with status 2."""

    status = 2


def nearest(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """The end of an error message: the closest valid choice, or all of them."""
    import difflib

    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean {prefix}{close[0]}?"
    return f"choose from: {', '.join(known)}" if known else "there is nothing to choose from"
