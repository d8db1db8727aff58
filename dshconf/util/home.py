"""The state folder, and the API keys kept in it."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from dshconf.util.errors import ConfigError
from dshconf.util.jsonc import read_json

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_(PASS|PWD|PAT)$", re.IGNORECASE)
SHORTEST_SECRET = 12  # shorter values are placeholders, and masking them would mangle ordinary text

_TRIED: ContextVar[tuple[str, str]] = ContextVar("tried", default=("", ""))  # a variable and its key


def home() -> Path:
    """`$DSHCONF_HOME`, which may not exist yet."""
    path = os.path.expanduser(os.environ.get("DSHCONF_HOME") or "~/.dshconf")
    return _resolved(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))


@functools.lru_cache(1)
def _resolved(path: str) -> Path:
    return Path(path).resolve()


def private_folder(*parts: str) -> Path:
    """An owner-only folder in the state folder, created on demand."""
    path = home()
    if (folder := path.joinpath(*parts)).is_dir():
        return folder
    path.mkdir(0o700, parents=True, exist_ok=True)
    for part in parts:
        path /= part
        path.mkdir(0o700, exist_ok=True)
    return path


def home_patch() -> Path:
    """The user's standing patch, or where a new one goes."""
    names = [home() / name for name in ("patch.yaml", "patch.yml")]
    return next(filter(Path.exists, names), names[0])


def owner_only(name: str, flags: int) -> int:
    """The `opener` for a file that only its owner may read."""
    return os.open(name, flags, 0o600)


def write_private(path: Path, data: str | bytes, sync: bool = False) -> None:
    """Replace an owner-only file in one step. With `sync`, it is on the disk before it takes the old one's place."""
    staged = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(staged, "xb", opener=owner_only) as file:
            file.write(data.encode() if isinstance(data, str) else data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def stored_keys() -> dict[str, str]:
    path = home() / "keys.json"
    keys = read_json(path) if path.exists() else {}
    if not (isinstance(keys, dict) and all(isinstance(key, str) for key in keys.values())):
        raise ConfigError(f"{path} must be a JSON object of variable names and keys")
    return keys


def find_key(variable: str) -> str:
    """The key in that environment variable, or else the one stored under its name, or else ''."""
    name, tried = _TRIED.get()
    return (tried * (name == variable) or os.environ.get(variable) or stored_keys().get(variable, "")).strip()


@contextlib.contextmanager
def trying_key(variable: str, key: str) -> Iterator[None]:
    """Within this task, `find_key` gives a key that is stored nowhere."""
    token = _TRIED.set((variable, key))
    try:
        yield
    finally:
        _TRIED.reset(token)


def store_key(variable: str, key: str) -> None:
    write_private(private_folder() / "keys.json", json.dumps(stored_keys() | {variable: key.strip()}, indent=1))
