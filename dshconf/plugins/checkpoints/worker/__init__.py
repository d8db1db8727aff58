"""The process that keeps the store. It runs in the world, so it needs only the standard library of Python 3.9.

It writes git's loose objects itself: no filter, attribute or hook can then touch the bytes, and a snapshot starts no
program. Git judges the ignore files and writes the diffs.
"""
