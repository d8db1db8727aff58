# Prove that each task fails untouched, passes with its solution and falls for no shortcut.
# Try: dshconf check examples/tasks
defaults: [_trials, _suites, _shortcuts, _self_]
_target_: dshconf.apps.cli.check.Check
