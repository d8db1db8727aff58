"""The world of this machine."""
