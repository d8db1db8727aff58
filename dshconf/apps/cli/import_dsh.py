"""`dshconf import FILE`: a log of the official harness becomes a session, and its wording a patch."""

from __future__ import annotations

import sys
from pathlib import Path

import attrs

from dshconf.apps.base import Launch
from dshconf.session import codec
from dshconf.session.config import Composer, Config
from dshconf.session.events import Header, ToolSpec
from dshconf.toolbox import Tool
from dshconf.transcript.dsh.convert import Importer
from dshconf.transcript.dsh.patch import wording
from dshconf.util.errors import ConfigError
from dshconf.util.home import private_folder, write_private
from dshconf.util.text import printable, user_path


@attrs.frozen
class Import:
    """The `import` command, which converts a session of DeepSeek Harness."""

    overrides: list[str]  # compose the config of the new session
    notes: dict[str, str]

    def run(self, launch: Launch) -> int:
        (file,) = launch.operands("FILE")
        # Not the folder that the log names: a log from someone else must not pick where a fork may write.
        config = launch.composer.compose([*self.overrides, f"workspace={launch.config['workspace']}"])
        importer = Importer(user_path(file), self.notes)
        session = importer.load(config).id
        remarks = [*dict.fromkeys(importer.warnings)]
        if out := launch.config["out"]:
            specs = _specs(launch.config, launch.composer) | _specs(config, launch.composer)
            remarks += _write_patch(user_path(out), importer.header, specs)
        lines = b"".join(codec.encode(event) + b"\n" for event in importer.events)
        write_private(private_folder("sessions") / f"{session}.jsonl", lines)
        print(session, flush=True)
        print(*map(printable, remarks), f"Imported. Read it with: dshconf show {session}", sep="\n", file=sys.stderr)
        return 0


def _specs(config: Config, composer: Composer) -> dict[str, ToolSpec]:
    tools = {key: composer.build(config, f"tools.{key}") for key in config["tools"]}
    for key, tool in tools.items():
        if isinstance(tool, Tool):
            tool.name = tool.name or key
    return {key: tool.spec() for key, tool in tools.items() if isinstance(tool, Tool)}


def _write_patch(path: Path, header: Header, specs: dict[str, ToolSpec]) -> list[str]:
    """Returns what to tell the user."""
    if not header.system and not header.tools:
        raise ConfigError("the log ends before its first request, so it has no wording for a patch")
    text, lacking = wording(header, specs)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise ConfigError(f"out={path} exists already; name a new file for the patch") from error
    notes = [f"Wrote the log's wording. Use it with: --patch {path}"]
    return [*notes, f"No counterpart here, so not in effect: {', '.join(lacking)}"] if lacking else notes
