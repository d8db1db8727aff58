# @package _global_
# The minimal preset on DeepSeek, with every setting that can move a score spelled out, so that it does not follow
# the defaults. Try: dshconf request patch=[reference] task=hello
defaults:
  - _self_
  - override /profile: minimal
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
  bash: {timeout: 300, max_output: 16000}
  editor: {max_output: 16000}
limits: {steps: null, cost: null, seconds: null, cost_ceiling: null, repeats: null}
plugins:
  retry: {retries: 5, first_wait: 0.5, longest_wait: 60, stall_retries: 2, longest_silence: 600}
