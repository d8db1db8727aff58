"""The `todo` tool."""

from __future__ import annotations

from typing import ClassVar, Literal

import msgspec

from dshconf.session.events import Call, ToolResult
from dshconf.toolbox import Output, Tool


class Item(msgspec.Struct):  # one task of the list; a docstring would go into the schema that the model reads
    content: str
    status: Literal["pending", "in_progress", "completed"]


class Todo(Tool):
    """The tool for the model's list of tasks. It keeps no state: the list is the newest result's `plan`."""

    read_only: ClassVar[bool] = True
    call_kind: ClassVar[str] = "think"

    async def __call__(self, todos: list[Item]) -> Output:
        done = sum(item.status == "completed" for item in todos)
        return Output(self.note("saved", done=done, total=len(todos)), meta={"plan": msgspec.to_builtins(todos)})

    def lasting(self, call: Call, result: ToolResult) -> str:
        todos = result.meta.get("plan", [])
        return self.note("lasting", todos=todos) if any(item["status"] != "completed" for item in todos) else ""
