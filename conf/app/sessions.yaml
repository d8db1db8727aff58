# @agent false
# List sessions, newest first. Try: dshconf sessions | sessions search TEXT | sessions delete|salvage|trust ID
_target_: dshconf.apps.cli.sessions.Sessions
limit: null # the most that are listed
subagents: false # list subagents' sessions too
folder: null # default: $DSHCONF_HOME/sessions
