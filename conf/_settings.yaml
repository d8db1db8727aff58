# The keys at the top of the tree.
task: null
task_file: null
workspace: .
output: text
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

tools: {}
plugins: {}
