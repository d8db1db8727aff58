# The keys at the top of the tree.
task: null
task_file: null
goal: null
workspace: .
worktree: null
output: text
output_schema: null
resume: null
fork: null
suite: null
trials: 1
concurrency: 4
out: null

limits:
  _target_: dshconf.plugins.limits.Limits
  steps: null
  cost: null
  seconds: null
  cost_ceiling: 10 # US dollars, where cost is null; an interactive user is asked whether to go on
  repeats: 30 # steps in a row with the same call and result

tools: {}
plugins: {}
