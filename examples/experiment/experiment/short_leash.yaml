# @package _global_
# Does the editor matter when steps are few?
# Try: dshconf --config-dir examples/experiment +experiment=short_leash suite=examples/tasks
defaults:
  - _self_
  - override /profile: minimal

limits:
  steps: 10

hydra:
  mode: MULTIRUN
  sweep:
    dir: runs/short-leash-${model.name}
  sweeper:
    params:
      tools: "[bash],[bash,editor]"
