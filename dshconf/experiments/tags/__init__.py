"""Tags: what happened in each trial, read from its log."""
