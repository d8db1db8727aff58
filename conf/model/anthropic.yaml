# Try: ANTHROPIC_API_KEY=... dshconf model=anthropic model.name=claude-sonnet-5-5
defaults: [_messages, _self_]
name: claude-opus-5-5
base_url: https://api.anthropic.com/v1
key_env: ANTHROPIC_API_KEY
catalogue: anthropic
windows: {claude-opus-5*: 1000000, claude-sonnet-5*: 1000000}
default_window: 1000000
max_tokens: 128000
stall: 600
idle: 300
images: true
headers:
  anthropic-beta: thinking-binding-controls-2026-08-01
params:
  thinking:
    type: adaptive
    display: summarized
    # A signature covers all that came before it. Without this, a compacted or re-prompted session is rejected.
    block_binding: {prefix_mismatch_behavior: drop_block}
  output_config: {effort: high}
quirks: # of the models before 4.6
  claude-*-4-[015]*: {max_tokens: 64000, lacks: {thinking: {type: adaptive}, output_config: {effort: high}}}
  claude-*-4-2025*: {max_tokens: 64000, lacks: {thinking: {type: adaptive}, output_config: {effort: high}}}
  claude-opus-4-[012]*: {max_tokens: 32000}
prices: # US dollars per million tokens; writes are to the five-minute cache
  claude-opus-5-5: {input: 4, cached: 0.20, cache_write: 5, output: 20}
  claude-sonnet-5-5: {input: 2, cached: 0.10, cache_write: 2.50, output: 10}
  claude-opus-5: {input: 5, cached: 0.50, cache_write: 6.25, output: 25}
  claude-sonnet-5: {input: 2, cached: 0.20, cache_write: 2.50, output: 10}
