# @package _global_
# The standard profile with one tool, run_code, whose scripts call the others. Try: dshconf profile=code
defaults:
  - standard@_here_
  - /tools/run_code@tools
  - _self_
plugins:
  toolbox:
    offer: [run_code]
