# @package _global_
# The minimal preset on DeepSeek, with every setting that can move a score spelled out, so that it does not follow
# the defaults. Try: dshconf request patch=[reference] task=hello
defaults:
  - _reference@_here_
  - _self_
  - override /profile: minimal
