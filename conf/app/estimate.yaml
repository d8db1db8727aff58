# What a sweep would cost and could detect. Try: dshconf estimate suite=examples/tasks trials=5 model=deepseek,openai
defaults: [_sweeps, _self_]
_target_: dshconf.apps.cli.estimate.Estimate
pilot: null # an earlier sweep's folder; default: out=, or else the stored sweep that has most of these tasks
assumed: # of a trial, where there is no such sweep
  steps: [5, 15, 40] # few, likely, many
  result_tokens: 800 # this and the next two are for each step
  output_tokens: 400
  seconds: 8
  variance: 0.25 # of a reward from 0 to 1; a coin's is the largest
