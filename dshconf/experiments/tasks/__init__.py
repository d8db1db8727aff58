"""Tasks: how they are read, copied and verified."""
