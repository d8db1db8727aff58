"""Keeps the agent from making the user's own git run a program, while ordinary git just works."""
