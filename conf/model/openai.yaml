# Try: OPENAI_API_KEY=... dshconf model=openai model.params.reasoning.effort=xhigh
defaults: [_responses, _self_]
name: gpt-6.3-astra
base_url: https://api.openai.com/v1
key_env: OPENAI_API_KEY
catalogue: openai
windows: {gpt-6*: 400000} # of 1,050,000, so that compaction keeps requests under the higher prices
default_window: 400000
max_tokens: 128000
stall: 600 # reasoning can be silent for minutes
images: true
params:
  reasoning: {effort: high, summary: auto}
prices: # US dollars per million tokens
  gpt-6.3-astra:
    input: 8
    cached: 0.40
    cache_write: 10
    output: 40
    above: {"272000": {input: 16, cached: 0.80, cache_write: 20, output: 60}}
