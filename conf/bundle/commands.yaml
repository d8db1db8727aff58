# @package _global_
# The slash commands /help, /cost, /context, /new, /resume, /fork, /model and /permissions, for every front end.
plugins:
  session_commands:
    _target_: dshconf.plugins.session_commands.SessionCommands
    listed: 10 # sessions that /resume offers
