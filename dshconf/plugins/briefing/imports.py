"""The `@path` imports of an instruction file."""

from __future__ import annotations

import contextlib
import posixpath
import re

import attrs

from dshconf.plugins.briefing.project import Reader
from dshconf.util.home import SECRET_NAME
from dshconf.world.sandbox.layout import inside

_DEEPEST = 5
_MOST_MENTIONS = 200  # that are looked up in one file and all that it imports
_CODE = re.compile(r"^[ \t]*(```+|~~~+)[^`\n]*$.*?(?:^[ \t]*\1|\Z)|(``?)[^`\n]+\2|<!--.*?(?:-->|\Z)", re.S | re.M)
_MENTION = re.compile(r"""(?<![^\s(\[*_"'：（、])@(?:"([^"\n]+)"|((?:\\ |[^\s，。；、）])+))""")
_MARKDOWN = (".md", ".mdc", ".mdx", ".markdown")
_SECRET_FILE = re.compile(rf"{SECRET_NAME.pattern}|credential|(^|/)(\.|id_)|\.(env|pem|p12|pfx|tfvars|tfstate)\b", re.I)
_SECRET_TEXT = re.compile(
    r"""(?i:key|token|secret|passw(or)?d)["']?[ \t]*[:=][ \t]*["']?[\w+/=.!@#%-]{6}|://[^\s/:@]{0,99}:[^\s/@]{1,999}@"""
)


@attrs.define(eq=False)
class Imports:
    """One pass over the instruction files, in which each imported file is read once.

    The project is untrusted, so an import stays under `root`, and only Markdown is taken without a look for secrets.
    """

    reader: Reader
    root: str
    seen: set[str]

    async def of(self, path: str, text: str) -> dict[str, str]:
        """The text of all that a file imports, directly or not, by path."""
        found: dict[str, str] = {}
        waiting, budget = [(path, text, 0)], _MOST_MENTIONS
        for importer, content, depth in waiting:
            for written in _mentions(content) if depth < _DEEPEST else ():
                if (budget := budget - 1) < 0:
                    self.reader.skip(f"the @ imports of {path} after the first {_MOST_MENTIONS}")
                    return found
                target = posixpath.normpath(posixpath.join(posixpath.dirname(importer), written))
                if written.startswith("~/") or not inside(target, self.root):
                    self.reader.skip(f"{importer} imports {written}, which is outside the repository")
                elif target not in self.seen:
                    self.seen.add(target)
                    if imported := await self._read(target):
                        found[target] = imported
                        waiting += [(target, imported, depth + 1)] * _is_markdown(target)
        return found

    async def _read(self, path: str) -> str:
        with contextlib.suppress(OSError, ValueError):  # most mentions are of people and packages
            if not (info := await self.reader.world.stat(path)) or info.kind != "file":
                return ""
            name, is_markdown = posixpath.relpath(path, self.root), _is_markdown(path)
            if not await self.reader.is_hidden(path, self.root) and (is_markdown or not _SECRET_FILE.search(name)):
                text = await self.reader.project(path, self.root)
                if "PRIVATE KEY-----" not in text and (is_markdown or not _SECRET_TEXT.search(text)):
                    return text
            self.reader.skip(f"the import of {path}, which may hold a secret")
        return ""


def _is_markdown(path: str) -> bool:
    return path.lower().endswith(_MARKDOWN)


def _mentions(text: str) -> list[str]:
    """Outside code and comments, without the punctuation after them, and with Windows' separators turned."""
    found = _MENTION.findall(_CODE.sub(" ", text)) if "@" in text else []
    paths = (quoted or bare.partition("#")[0].rstrip(".,;:!?)]*_\"'") for quoted, bare in found)
    return [*dict.fromkeys(path.replace("\\ ", " ").replace("\\", "/") for path in paths if path)]
