# @package _global_
# Any ACP agent as a subagent. Try: dshconf +bundle=[acp_agent] 'tools.subagent.agents.acp.command=[AGENT,ARGUMENT]'
defaults: [/tools/subagent@tools, /tools/_other_agent@tools.subagent.agents.acp, _self_]
tools:
  subagent:
    agents:
      acp:
        _target_: dshconf.plugins.subagents.external.acp.AcpAgent
        description: another coding agent, which knows only the task
        command: ???
        key_as: null
        mode: null
