"""Finds the secrets of the environment and the workspace, and keeps their masks out of files."""
