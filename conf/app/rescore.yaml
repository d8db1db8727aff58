# Score a sweep's stored trials anew, with no agent. Try: dshconf rescore runs/ablation +bundle=[judge]
defaults: [_sweeps, _self_]
_target_: dshconf.apps.cli.rescore.Rescore
