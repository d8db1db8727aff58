"""Other programs as subagents."""
