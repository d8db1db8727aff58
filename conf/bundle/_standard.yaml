# @package _global_
# The bundles of the standard profile.
defaults:
  - commands@_here_
  - guards@_here_
  - plan@_here_
  - checkpoints@_here_
  - context@_here_
  - instructions@_here_
  - skills@_here_
  - custom_commands@_here_
