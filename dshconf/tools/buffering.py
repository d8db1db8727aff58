"""Which commands can print to a pipe, which is many times faster than a PTY, and lose nothing by it.

On a pipe, most programs gather their standard output in blocks: it then follows their errors, and is lost if they are
killed. A wrong guess costs only that or speed, so a rough reading of the command is enough.
"""

from __future__ import annotations

import re

import msgspec

_LONGEST = 20_000  # characters; a longer command is not read
_TEXT = re.compile(
    r"""<<-? *['"\\]?(\w++)['"]?(?P<rest>[^\n]*+)(?:\n(?!\t*\1$)[^\n]*+)*+(?:\n[^\n]*+)?"""  # a here-document
    r"""|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.|\$\(\(?[^()]*+\)\)?|(?<!\S)#[^\n]*+|[<>]&|&>""",
    re.DOTALL | re.MULTILINE,
)
_BETWEEN_PIPELINES = re.compile(r"\|\||[;\n()]|(?<!\|)&")
_PROGRAM = re.compile(r"[&\s]*(?:(?:if|then|elif|else|while|until|do|time|[!{]|\w+=\S*)(?:\s+|$))*+(?:\S*/)?(\S*)")
_SYNTAX = ("", "for", "done", "fi", "}")


class PipeSafe(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The programs whose output is as prompt and as ordered on a pipe as on a terminal."""

    unbuffered: list[str] = []  # they write at once, whatever feeds them
    nonstop: list[str] = []  # they wait only for their input, so a pipeline of them alone holds nothing back for long

    def covers(self, command: str) -> bool:
        if len(command) > _LONGEST:
            return False
        return all(map(self._covers_pipeline, _BETWEEN_PIPELINES.split(_without_text(command))))

    def _covers_pipeline(self, pipeline: str) -> bool:
        programs = [found[1] if (found := _PROGRAM.match(stage)) else "" for stage in pipeline.split("|")]
        return programs[-1] in (*_SYNTAX, *self.unbuffered) or all(name in self.nonstop for name in programs)


def _without_text(command: str) -> str:
    """Quoted text, substitutions and redirections to descriptors become a word that names no program."""
    return _TEXT.sub(lambda found: "" if found[0][0] == "#" else "?" + _TEXT.sub("?", found["rest"] or ""), command)
