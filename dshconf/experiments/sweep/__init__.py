"""Running every variant on every task."""
