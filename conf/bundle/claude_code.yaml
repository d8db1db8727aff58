# @package _global_
# Claude Code as a subagent. Try: CLAUDE_API_KEY=... dshconf +bundle=[claude_code]
defaults: [/tools/subagent@tools, /tools/_other_agent@tools.subagent.agents.claude_code, _self_]
tools:
  subagent:
    agents:
      claude_code:
        _target_: dshconf.plugins.subagents.external.acp.AcpAgent
        description: Anthropic's Claude Code, which knows only the task
        command: [claude-agent-acp]
        key_env: CLAUDE_API_KEY
        key_as: ANTHROPIC_API_KEY
        state_env: [CLAUDE_CONFIG_DIR]
        mode: acceptEdits # it asks our approver about commands
        env:
          ANTHROPIC_BASE_URL: https://api.anthropic.com
          CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" # telemetry, error reports and updates
        session_meta: # the workspace's .claude settings could run hooks, or send its key elsewhere
          claudeCode: {options: {settingSources: [], strictMcpConfig: true}}
