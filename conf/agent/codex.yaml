# @package _global_
# The Codex CLI as the whole agent. Try: CODEX_API_KEY=... dshconf -m suite=examples/tasks agent=dshconf,codex
defaults: [_program@plugins.codex, /tools/_codex@plugins.codex, _self_]
plugins:
  codex:
    _target_: dshconf.plugins.subagents.external.codex.Codex
  # These would speak to our own model.
  compaction: null
  environment: null
  instructions: null
  skills: null
  repeats: null
  plan: null
  mcp: null
