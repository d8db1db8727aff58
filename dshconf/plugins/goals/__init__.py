"""Goals, which keep the agent working."""
