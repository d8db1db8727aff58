"""A project's own settings. Only a copy that the user has trusted is ever loaded, and the agent cannot reach it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dshconf.session.config import WORKTREES
from dshconf.util.errors import ConfigError
from dshconf.util.home import home, private_folder, write_private
from dshconf.util.text import printable, read_text

FOLDER, SERVERS = ".dshconf", ".mcp.json"
_PATCHES = ("patch.yaml", "patch.yml")
_MOST_FILES, _MOST_BYTES = 200, 1_000_000
_WARNING = "These settings can run code with your rights, widen the agent's, and send your keys and files anywhere."


class Settings(msgspec.Struct, frozen=True):
    """The texts of a project's settings, by their paths within it."""

    texts: dict[str, str]

    @classmethod
    def read(cls, root: Path) -> Settings:
        texts, size = dict[str, str](), 0
        for path in _files(root):
            if os.path.realpath(path) != str(path) or not path.is_file():
                raise ConfigError(f"{path} is a link or no regular file")
            if (size := size + path.stat().st_size) > _MOST_BYTES or len(texts) == _MOST_FILES:
                raise ConfigError(f"they are over {_MOST_FILES} files or {_MOST_BYTES:,} bytes")
            texts[str(path.relative_to(root))] = read_text(path)
        return cls(texts)

    @property
    def code(self) -> str:
        """Names exactly these texts."""
        return hashlib.sha256(json.dumps(self.texts, sort_keys=True).encode()).hexdigest()[:24]


class Project(msgspec.Struct, frozen=True):
    """A folder that may hold settings, and what the user has decided about them."""

    root: Path

    @classmethod
    def around(cls, workspace: str) -> Project:
        """The nearest with settings, up to the repository's top. A trusted one comes first, so none can hide it."""
        holder, is_worktree, _ = workspace.rpartition(f"/{WORKTREES}/")
        if is_worktree and (outer := cls.around(holder or "/")).trusted():
            return outer
        folders = [Path(workspace), *Path(workspace).parents]
        top = next((at for at, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
        projects = [*map(cls, folders[: top + 1])]
        found = (one for wanted in (cls.trusted, cls._has_settings) for one in projects if wanted(one))
        return next(found, projects[-1])

    def trusted(self) -> Path | None:
        """The copy of the project's settings that is loaded."""
        return self._state / code if (code := self._decided("trusted")) else None

    def notice(self) -> str:
        """What the user should know of settings that they have neither trusted nor declined."""
        if not (self.trusted() or self._has_settings()):
            return ""
        instead = "the ones that you trusted before are used" if self.trusted() else "they are not used"
        try:
            if Settings.read(self.root).code in (self._decided("trusted"), self._decided("declined")):
                return ""
        except (ConfigError, OSError) as error:
            return printable(f"The settings in {self.root} cannot be read ({error}), so {instead}.")
        return printable(f"The settings in {self.root} {'have changed' if self.trusted() else 'are new'}; {instead}.")

    def review(self, settings: Settings) -> str:
        """Every line of the settings, or of what changed since they were trusted."""
        import difflib

        old, new = Settings.read(copy).texts if (copy := self.trusted()) else {}, settings.texts
        lines = [f"The settings in {self.root}{', against those that you trusted' if old else ''}:"]
        for name in sorted(name for name in old | new if old.get(name) != new.get(name)):
            before, after = (text[name].removesuffix("\n").split("\n") if name in text else [] for text in (old, new))
            changes = difflib.unified_diff(before, after, lineterm="")
            state = "removed" if name not in new else "changed" if name in old else "new"
            lines += ["", f"{name!r} ({state})", *(f"  {line}" for line in [*changes][2:])]
        return printable("\n".join([*lines, "", _WARNING]).replace("\x1b", r"\x1b"))

    def copy_of(self, settings: Settings) -> Path:
        return self._state / settings.code

    def trust(self, settings: Settings) -> None:
        """Earlier copies stay, since stored sessions use them."""
        folder = private_folder("projects", self._state.name, settings.code)
        for name, text in settings.texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_private(folder / name, text)
        write_private(self._state / "trusted", settings.code)

    def decline(self, settings: Settings) -> None:
        write_private(private_folder("projects", self._state.name) / "declined", settings.code)

    def forget(self) -> None:
        for verdict in ("trusted", "declined"):
            (self._state / verdict).unlink(missing_ok=True)

    @property
    def _state(self) -> Path:
        return home() / "projects" / hashlib.sha256(os.fsencode(self.root)).hexdigest()[:24]

    def _decided(self, verdict: str) -> str:
        return read_text(path) if os.path.isfile(path := self._state / verdict) else ""

    def _has_settings(self) -> bool:
        return any(_files(self.root))


def any_decided() -> bool:
    return (home() / "projects").exists()


def patch_in(copy: Path) -> Path | None:
    return next(filter(Path.exists, (copy / FOLDER / name for name in _PATCHES)), None)


def _files(root: Path) -> Iterator[Path]:
    """The user's home folder holds their own settings, not a project's."""
    folder = root / FOLDER
    if root == Path.home().resolve() or folder == home():
        return
    yield from filter(os.path.lexists, [root / SERVERS, *(folder / name for name in _PATCHES)])
    for parent, folders, names in os.walk(folder / "conf"):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in sorted(names + links) if name != ".DS_Store")
