"""Scorers: the rows that turn a finished trial into named metrics."""
