"""Tools, the registry that checks and runs their calls, and the system prompt that goes with them."""

from dshconf.session.events import CallDisplay
from dshconf.toolbox.calls import Output, PartialOutput, ToolError, ToolProgress, ToolStarted
from dshconf.toolbox.registry import CallRepairer, Toolbox
from dshconf.toolbox.tool import Detour, Tool, ToolCall

__all__ = [
    "CallDisplay",
    "CallRepairer",
    "Detour",
    "Output",
    "PartialOutput",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolProgress",
    "ToolStarted",
    "Toolbox",
]
