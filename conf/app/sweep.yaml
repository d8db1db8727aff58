# What -m and suite= run. Try: dshconf -m suite=examples/tasks trials=5 'tools=[bash],[bash,editor]'
defaults: [_sweeps, _self_]
_target_: dshconf.apps.cli.sweep.Sweep
