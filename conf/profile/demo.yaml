# @package _global_
# @project false
# A scripted model repairs a small project in a scratch copy. Try: dshconf profile=demo
defaults:
  - minimal@_here_
  - _self_
  - override /model: scripted
  - override /app: demo
task: The tests in this project fail. Find the bug and fix it.
