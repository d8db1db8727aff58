# @package _global_
# The standard profile, in a browser. Try: dshconf profile=web
defaults:
  - standard@_here_
  - override /app: web
