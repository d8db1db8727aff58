"""Tuning: a search for better text in the config, then one comparison on tasks that it never saw."""
