"""Wake-ups after a delay, at a time or at an interval."""
