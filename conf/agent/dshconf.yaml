# @package _global_
# Our own loop, as when agent= is not given. Try: dshconf -m suite=examples/tasks agent=dshconf,codex
plugins: {codex: null, acp: null}
