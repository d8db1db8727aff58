"""The `@path` imports of an instruction file."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from pathlib import Path

import attrs

from dshconf.plugins.briefing.project import ProjectFileReader
from dshconf.util.home import SECRET_NAME, home
from dshconf.world.sandbox.layout import inside

_DEEPEST = 5
_MOST_MENTIONS = 200  # that are looked up in one file and all that it imports
_CODE = r"(?ms)^[ \t]*(```+|~~~+)[^`\n]*$.*?(?:^[ \t]*\1|\Z)|(``?)[^`\n]+\2|<!--.*?(?:-->|\Z)"
_MENTION = r"""(?<![^\s(\[*_"'：（、])@(?:"([^"\n]+)"|((?:\\ |[^\s，。；、）])+))"""
_MARKDOWN = r"(?i)(\.(md|mdc|mdx|markdown)|/\.[a-z]+rules)\Z"  # .cursorrules and its like are Markdown too
_SECRET_FILE = rf"(?i){SECRET_NAME.pattern}|credential|(^|/)(\.|id_)|\.(env|pem|p12|pfx|tfvars|tfstate)\b"
_SECRET_TEXT = (
    r"""(?i:key|token|secret|passw(or)?d)["']?[ \t]*[:=][ \t]*["']?[\w+/=.!@#%-]{6}|://[^\s/:@]{0,99}:[^\s/@]{1,999}@"""
)


@attrs.define(eq=False, repr=False)
class Imports:
    """One pass over the instruction files, in which each imported file is read once.

    The project is untrusted, so an import stays under `root`, and only Markdown is taken without a look for secrets.
    """

    reader: ProjectFileReader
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
                if not (target := self._target(importer, written)):
                    self.reader.skip(f"{importer} imports {written}, which is outside the repository")
                elif target not in self.seen:
                    self.seen.add(target)
                    if imported := await self._read(target):
                        found[target] = imported
                        waiting += [(target, imported, depth + 1)] * self._may_import(target)
        return found

    def _target(self, importer: str, written: str) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(importer), written))
        return "" if written.startswith("~/") or not inside(target, self.root) else target

    def _may_import(self, path: str) -> bool:
        return _is_markdown(path)

    async def _read(self, path: str) -> str:
        with contextlib.suppress(OSError, ValueError):  # most mentions are of people and packages
            if not (info := await self.reader.world.stat(path)) or info.kind != "file":
                return ""
            name, is_markdown = posixpath.relpath(path, self.root), _is_markdown(path)
            if not await self.reader.is_hidden(path, self.root) and (is_markdown or not re.search(_SECRET_FILE, name)):
                text = await self.reader.project(path, self.root)
                if "PRIVATE KEY-----" not in text and (is_markdown or not re.search(_SECRET_TEXT, text)):
                    return text
            self.reader.skip(f"the import of {path}, which may hold a secret")
        return ""


class OwnImports(Imports):
    """The imports of the user's own file, which may be Markdown anywhere on this machine.

    The agent can write the project's files, so those are read by the project's rules and import nothing further.
    """

    def _target(self, importer: str, written: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(importer), os.path.expanduser(written)))

    def _may_import(self, path: str) -> bool:
        places = (path, os.path.realpath(path))
        return all(inside(place, str(home().resolve())) or not inside(place, self.root) for place in places)

    async def _read(self, path: str) -> str:
        if not os.path.isfile(path):
            return ""
        if not self._may_import(path):
            return await super()._read(path)
        if not _is_markdown(os.path.realpath(path)):
            return self.reader.skip(f"the import of {path}, which is not Markdown")
        return self.reader.own(Path(path))


def _is_markdown(path: str) -> bool:
    return bool(re.search(_MARKDOWN, path))


def _mentions(text: str) -> list[str]:
    """Outside code and comments, without the punctuation after them, and with Windows' separators turned."""
    found = re.findall(_MENTION, re.sub(_CODE, " ", text)) if "@" in text else []
    paths = (quoted or bare.partition("#")[0].rstrip(".,;:!?)]*_\"'") for quoted, bare in found)
    return [*dict.fromkeys(path.replace("\\ ", " ").replace("\\", "/") for path in paths if path)]
