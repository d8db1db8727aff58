# @package _global_
# The official DeepSeek Harness as a subagent. Try: DSH_API_KEY=... dshconf +bundle=[dsh]
defaults: [/tools/subagent@tools, /tools/_other_agent@tools.subagent.agents.dsh, _self_]
tools:
  subagent:
    agents:
      dsh:
        _target_: dshconf.plugins.subagents.external.acp.AcpAgent
        description: the official DeepSeek Harness, which knows only the task
        command: [dsh, --profile, acp]
        key_env: DSH_API_KEY
        key_as: DEEPSEEK_API_KEY
        state_env: [DSH_HOME, PKG_NATIVE_CACHE_PATH] # it unpacks native modules into the second
        env:
          DSH_PERMISSION_MODE: danger-full-access # it is in our sandbox, where its own cannot start
          DSH_TELEMETRY_DISABLED: "1"
        files:
          cordis.patch.yml: | # these would add its session log and its list of plugins to each request
            - {id: session-log-deepseek, disabled: true}
            - {id: plugin-package-inventory-deepseek, disabled: true}
