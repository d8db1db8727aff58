"""Named terminals, for programs that need a keyboard and a screen."""
