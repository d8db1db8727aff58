# @package _global_
# @project false
# One line of prompt and two tools. Try: dshconf profile=minimal task="Fix the failing test"
defaults:
  - /tools: [bash, editor]
  - /bundle: []
  - override /prompt: minimal
