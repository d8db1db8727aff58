"""Keeps the store within its size limit. The caller holds the store's lock alone."""

from __future__ import annotations

import contextlib
import os
import pathlib
import re
import shutil
import stat
import time
from collections.abc import Iterator

from dshconf.plugins.checkpoints.worker.objects import SKIPPED, Refusal, Repository, content

_WEEK = 7 * 86400


def size(repository: Repository) -> float:
    """The bytes in the store as far as its writers have added them up, which each does on a line of its own."""
    if repository.written:
        with open(f"{repository.path}/size", "a") as file:
            file.write(f"{repository.written}\n")
        repository.written = 0
    return sum(map(int, re.findall(rb"\d+", content(f"{repository.path}/size"))))


def prune(repository: Repository, budget: float, session: str) -> None:
    """Delete what no checkpoint holds, and the file contents that do not fit in the budget.

    The lists of files stay, so that a rewind can name what is gone. This session's newest snapshot stays whole.
    """
    store, kept = repository.path, set[bytes]()
    refs = [f"{folder}/{name}" for folder, _, names in os.walk(f"{store}/refs/sessions") for name in names]
    refs.sort(key=lambda ref: (f"/{session}/" in ref, os.path.getmtime(ref)), reverse=True)
    used, links = 0, set()
    for number, ref in enumerate(refs):
        for rank, root in enumerate(_snapshots(repository, ref, kept)):
            for mode, key in _entries(repository, root, kept):
                if mode == SKIPPED[0]:
                    links.add(key.hex())
                    continue
                objects = {key, *repository.parts(key)} - kept
                needs = sum(map(repository.size, objects))
                if used + needs <= budget or stat.S_ISDIR(mode) or number == rank == 0:
                    used += needs
                    kept |= objects
    repository.save("generation", os.urandom(8).hex().encode())  # the workers that run must forget what they stored
    for folder in ("memos", "tmp"):
        shutil.rmtree(f"{store}/{folder}", ignore_errors=True)
    os.mkdir(f"{store}/tmp")
    for listed in pathlib.Path(store).glob("refs/replace/*"):
        if bytes.fromhex(listed.name) not in kept:
            listed.unlink()
    for folder in (name for name in os.listdir(f"{store}/objects") if len(name) == 2):
        for name in os.listdir(f"{store}/objects/{folder}"):
            if len(name) != 38 or bytes.fromhex(folder + name) not in kept:
                os.unlink(f"{store}/objects/{folder}/{name}")
    for link in os.scandir(f"{store}/links"):  # one takes room only once the file is deleted, which sets its ctime
        if link.name not in links or (link.stat().st_nlink == 1 and link.stat().st_ctime < time.time() - _WEEK):
            os.unlink(link)
    repository.save("size", b"%d\n" % used)
    repository.written = 0


def _snapshots(repository: Repository, ref: str, kept: set[bytes]) -> list[list[bytes]]:
    """A ref's trees by their worth: the newest, the first, then from new to old. Its commits join `kept`."""
    found, commit = [], content(ref).strip()
    with contextlib.suppress(Refusal, ValueError):  # damage costs only what lies behind it
        while commit:
            kept.add(key := bytes.fromhex(commit.decode()))
            fields = dict(re.findall(rb"^(tree|whole|parent) (\w+)$", repository.get(key), re.MULTILINE))
            commit = fields.pop(b"parent", b"")
            found.append([bytes.fromhex(tree.decode()) for tree in fields.values()])
    return found[:1] + found[1:][-1:] + found[1:-1]


def _entries(repository: Repository, trees: list[bytes], kept: set[bytes]) -> Iterator[tuple[int, bytes]]:
    """All in these trees that is not kept yet."""
    waiting = [(stat.S_IFDIR, tree) for tree in trees]
    while waiting:
        mode, key = waiting.pop()
        if key not in kept:
            yield mode, key
            if stat.S_ISDIR(mode):
                with contextlib.suppress(Refusal):
                    waiting += repository.tree(key).values()
