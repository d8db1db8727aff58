"""`dshconf replay`: the loop, run again on a recorded session."""
