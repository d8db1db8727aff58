"""The actions that the user has allowed for a project. They lie in the state folder, which the sandbox hides."""

from __future__ import annotations

import hashlib
from pathlib import Path

import msgspec

from dshconf.session.config import Config
from dshconf.util.home import home, private_folder, write_private
from dshconf.util.text import sendable

_FOLDER = "allowed"


class SavedGrant(msgspec.Struct, frozen=True):
    """One action in one place."""

    place: str  # the folder, after the host or container if it is not on this machine
    action: str

    @classmethod
    def of(cls, config: Config, action: str, folder: str) -> SavedGrant:
        world = config["world"]
        machine = [str(world[key]) for key in ("host", "port", "container", "image") if world.get(key)]
        place = ":".join([*machine, folder or world.get("folder") or config["workspace"]])
        return cls(sendable(place), sendable(action))

    @property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    @property
    def path(self) -> Path:
        return home() / _FOLDER / f"{self.id}.json"

    def save(self) -> None:
        write_private(private_folder(_FOLDER) / self.path.name, msgspec.json.encode(self))


def saved_grants() -> list[SavedGrant]:
    found = (msgspec.json.decode(path.read_bytes(), type=SavedGrant) for path in (home() / _FOLDER).glob("*.json"))
    return sorted(found, key=msgspec.structs.astuple)
