"""The settings of the `acp` command. `conf/app/acp.yaml` explains each."""

from __future__ import annotations

from typing import Literal

import attrs

from dshconf.permissions.policy import Mode

Kind = Literal["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"]


@attrs.frozen(kw_only=True)
class Settings:
    """The fields of the app's row, which the server and its sessions read."""

    mcp: str | None
    max_image_side: int = attrs.field(validator=attrs.validators.gt(0))
    kinds: dict[str, Kind]
    modes: dict[Literal[Mode, "plan"], str | None]
    notes: dict[str, str]
    unlisted: list[str] = attrs.Factory(list)
    login: bool = False
