# @package _global_
# The default: a coding agent for daily work. Drop any part, as in: dshconf '~plugins.checkpoints' '~tools.web_fetch'
defaults:
  - /tools: [bash, editor, grep, glob, read_image, jobs, todo, ask_user, web_fetch, subagent]
  - /bundle: [_standard]
  - _self_
  - override /prompt: standard
tools:
  bash: # without the advice to use &, since there is a tool for jobs
    description: >-
      Run a command in a bash shell that starts in the workspace and keeps its directory, variables and background
      processes between calls. Write the command as you would type it, with no extra escaping. It cannot read input.
      Long output loses its middle, so narrow it with grep, or with sed -n '10,25p' FILE.
