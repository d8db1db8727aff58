# Put a session's workspace back as it was after a step. Try: dshconf rewind last@0
_target_: dshconf.apps.cli.rewind.Rewind
confirm: true
