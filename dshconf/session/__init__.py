"""A session: its config, its event log, and the history derived from that."""
