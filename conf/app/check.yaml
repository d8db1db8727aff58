# Prove that each task fails untouched and passes with its solution. Try: dshconf check examples/tasks
defaults: [_trials, _self_]
_target_: dshconf.apps.cli.check.Check
