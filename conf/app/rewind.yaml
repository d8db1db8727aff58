# Undo what a session changed after a step. Try: dshconf rewind last@0
_target_: dshconf.apps.cli.rewind.Rewind
confirm: true
exact: false # undo the changes of others too; with out=, add the ignored files and .git
overwrite: [] # patterns of the files to rewind although someone else changed them too
