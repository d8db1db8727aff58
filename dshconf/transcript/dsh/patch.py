"""A patch that gives our agent the prompt and the tool descriptions of a log, as literal text."""

from __future__ import annotations

import json
from collections.abc import Mapping

import yaml

from dshconf.plugins.literal_prompt import LiteralPrompt
from dshconf.session.config import Tree, escaped
from dshconf.session.events import Header, ToolSpec


def wording(header: Header, ours: Mapping[str, ToolSpec]) -> tuple[str, list[str]]:
    """The patch's YAML, and the tools and parameters of the log that `ours`, keyed by row id, lack."""
    rows = {spec.name: (key, spec.parameters.get("properties", {})) for key, spec in ours.items()}
    tools: Tree = {}
    lacking: dict[str, str] = {}
    for tool in header.tools:
        if tool.name not in rows:
            lacking[tool.name] = tool.description
            continue
        key, known = rows[tool.name]
        tools[key] = {"description": _Text(escaped(tool.description)), "parameters": {}}
        for name, schema in tool.parameters.get("properties", {}).items():
            text = str(schema.get("description", "")) if isinstance(schema, dict) else ""
            if name in known:
                tools[key]["parameters"][name] = _Text(escaped(text))
            else:
                lacking[f"{tool.name}.{name}"] = text
    prompt = {
        "_target_": f"{LiteralPrompt.__module__}.{LiteralPrompt.__name__}",
        "system": _Text(escaped(header.system)),
    }
    body = yaml.dump({"prompt": prompt, "tools": tools}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    unused = "".join(f"# No counterpart: {json.dumps({name: text})}\n" for name, text in lacking.items())
    return f"# The wording of a dsh log. Try: dshconf profile=minimal --patch THIS_FILE\n{body}{unused}", [*lacking]


class _Text(str):
    """Written as a block or in quotes, so that no loader takes it for a number."""


class _Dumper(yaml.SafeDumper):
    def text(self, text: _Text) -> yaml.Node:
        is_block = "\n" in text and text.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), "|" if is_block else '"')


_Dumper.add_representer(_Text, _Dumper.text)
