"""One session's snapshots of one workspace."""

from __future__ import annotations

import contextlib
import hashlib
import json
import marshal
import os
import stat
import sys
from typing import Any

from dshconf.plugins.checkpoints.worker.folders import Scope, unknown
from dshconf.plugins.checkpoints.worker.objects import Repository, content
from dshconf.plugins.checkpoints.worker.places import TOP, Places
from dshconf.plugins.checkpoints.worker.scan import Scanner


class Snapshots:
    """The writer of a session's snapshots, which keeps them alive under a ref of its own."""

    def __init__(self, repository: Repository, places: Places, scope: Scope, session: str, owner: Any) -> None:
        self._repository, self._session, self._owner = repository, session, owner
        self._places, self._scope = places, scope._replace(hidden=scope.hidden | {places.root})
        self._ref = f"refs/sessions/{session}/{os.urandom(6).hex()}"  # its own, so that no two writers share one
        self._generation: bytes | None = None
        self._newest: tuple[bytes, ...] = ()
        self._wide, self.whole = False, b""
        self.scanners = {name: Scanner(repository, path, self._scope, ".git") for name, path in places.outside.items()}
        self.scanners[""] = Scanner(repository, places.root, scope)

    def widen(self) -> None:
        """Cover the whole repository from now on."""
        if TOP in self.scanners and not self._wide:
            self._wide, self.scanners[TOP] = True, Scanner(self._repository, self._places.outside[TOP], self._scope)

    def _memo(self, name: str) -> str:
        scope, wide = self._scope, self._wide and name == TOP
        known = [self.scanners[name].root, name, wide, sorted(scope.hidden), *scope[1:], sys.version]
        return f"memos/{hashlib.sha1(ascii(known).encode()).hexdigest()}"

    def _is_current(self) -> bool:
        """Pruning may delete objects that the scanners remember."""
        store = self._repository.path
        return self._generation == content(f"{store}/generation") and os.path.exists(f"{store}/{self._ref}")

    def take(self) -> tuple[str, str]:
        """The source tree and the whole tree."""
        repository, own = self._repository, self.scanners[""]
        if not self._is_current():
            self._generation, self._newest = content(f"{repository.path}/generation"), ()
            for name, scanner in self.scanners.items():
                scanner.known = unknown()
                with contextlib.suppress(EOFError, ValueError, TypeError):
                    scanner.known, scanner.outer_rules = marshal.loads(content(f"{repository.path}/{self._memo(name)}"))
            if not os.path.exists(f"{repository.path}/sessions/{self._session}"):
                repository.save(f"sessions/{self._session}", json.dumps(self._owner).encode())
        for scanner in self.scanners.values():
            scanner.scan()
        trees = (own.known["source"], *(scanner.known["tree"] for scanner in self.scanners.values()))
        if trees != self._newest:
            outside = {name: (stat.S_IFDIR, one.known["tree"]) for name, one in self.scanners.items() if name}
            self._newest = ()
            self.whole = repository.put_tree({**own.known["entries"], **outside}) if outside else own.known["tree"]
            repository.commit(self._ref, own.known["source"], self.whole)
            self._newest = trees
        return own.known["source"].hex(), self.whole.hex()

    def remember(self) -> None:
        """Spare the next session in this workspace from reading every file."""
        if self._is_current() and self._newest:
            for name, scanner in self.scanners.items():
                if scanner.known["tree"] in self._newest:
                    memo: Any = scanner.known, scanner.outer_rules
                    self._repository.save(self._memo(name), marshal.dumps(memo))
