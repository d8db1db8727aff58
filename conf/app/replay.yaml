# @operand fork
# Run a session again from its log, and compare each request. Try: dshconf replay last prompt.sections.identity=false
_target_: dshconf.apps.cli.replay.command.Replay
# The operand is composed as fork=, so that overrides are checked against the session's own config.
compactors: [compaction] # the plugins whose removal undoes the recorded pruning and summaries
