"""The sandbox backends, and the table of paths that they enforce."""
