# @agent false
# Read a session. Try: dshconf show last, or dshconf show last step=1 for that step's exact request
_target_: dshconf.apps.cli.show.Show
step: null
lines: 20 # of each tool result; null shows all
