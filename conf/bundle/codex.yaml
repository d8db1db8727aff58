# @package _global_
# The Codex CLI as a subagent. Try: CODEX_API_KEY=... dshconf +bundle=[codex]
defaults:
  - /tools/subagent@tools
  - /tools/_other_agent@tools.subagent.agents.codex
  - /tools/_codex@tools.subagent.agents.codex
  - _self_
tools:
  subagent:
    agents:
      codex:
        _target_: dshconf.plugins.subagents.external.codex.Codex
