# @package _global_
# The settings of the reference preset, which lie over the minimal profile.
model:
  name: deepseek-v4-pro
  max_tokens: 256000
  context_window: 1000000
  replay_reasoning: always
  text_calls: true
  params:
    thinking: {type: enabled}
    reasoning_effort: high
tools:
  bash:
    timeout: 300
    max_output: 16000
    terminal: true
    description: >-
      Run a command in a bash shell that starts in the workspace and keeps its directory, variables and background
      processes between calls. Write the command as you would type it: it needs no XML or other escaping. It cannot
      read input. Do not count on the internet; apt and pip can install packages from mirrors. Avoid commands with huge
      output, which loses its middle: narrow it with grep, or see a range of lines with sed -n '10,25p' FILE. Start
      anything long-running, such as a server, in the background with &.
    parameters:
      command: The command to run. Prefer relative paths.
  editor:
    max_output: 16000
    description: >-
      View, create and edit text files. Changes last between calls. view shows a file with line numbers, or a folder
      two levels deep without hidden names; a long view is clipped, and says so. create makes a new file and never
      overwrites one. str_replace swaps old_str for new_str: old_str must match exactly one place, whitespace included,
      or nothing changes, so give enough surrounding lines. insert adds new_str after a line.
limits: {steps: null, cost: null, seconds: null, cost_ceiling: null, repeats: null}
plugins:
  retry: {retries: 5, first_wait: 0.5, longest_wait: 60, stall_retries: 2, longest_silence: 600}
