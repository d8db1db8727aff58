# @package _global_
# Any ACP agent as the whole agent. Try: dshconf -m suite=examples/tasks agent=dshconf,acp 'plugins.acp.command=[AGENT]'
defaults: [_program@plugins.acp, _self_]
plugins:
  acp:
    _target_: dshconf.plugins.subagents.external.acp.AcpAgent
    description: another coding agent
    command: ???
    key_as: null
    mode: null
  # These would speak to our own model.
  compaction: null
  environment: null
  instructions: null
  skills: null
  repeats: null
  plan: null
  mcp: null
