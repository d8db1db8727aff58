"""Tools, and the registry that checks and runs their calls."""

from dshconf.toolbox.calls import Output, ToolError, ToolProgress, ToolStarted
from dshconf.toolbox.registry import Toolbox
from dshconf.toolbox.tool import Detour, Tool, ToolCall

__all__ = ["Detour", "Output", "Tool", "ToolCall", "ToolError", "ToolProgress", "ToolStarted", "Toolbox"]
