# @package _global_
# The default: a coding agent for daily work. Drop any part, as in: dshconf '~plugins.checkpoints' '~tools.web_fetch'
defaults:
  - /tools: [bash, editor, grep, glob, read_image, jobs, todo, ask_user, web_fetch, subagent, schedule]
  - /bundle: [_standard]
  - _self_
  - override /prompt: standard
tools:
  bash: # without the advice to use &, since there is a tool for jobs
    description: >-
      Run a command in a bash shell that starts in the workspace and keeps its directory, variables and background
      processes between calls. Write the command as you would type it, with no extra escaping. It cannot read input.
      Long output loses its middle, so narrow it with grep, or with sed -n '10,25p' FILE.
    parameters:
      timeout: In seconds, where the usual few minutes are too short or too long.
  editor:
    overwrite: true
    max_output: 200000
    window_share: 0.1
    max_listing: 16000
    max_line: 8000
    description: >-
      View, create and edit text files. view shows a file with line numbers, or a folder two levels deep; a long view
      is clipped. create writes a new file, or replaces one that you have viewed. str_replace swaps old_str for
      new_str: old_str must match exactly one place, whitespace included, so give enough surrounding lines. insert adds
      new_str after a line.
    parameters:
      file_text: For create, the whole content.
      replace_all: For str_replace, true to replace every match.
