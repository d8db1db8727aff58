# Codex, as a subagent or as the whole agent. docs/subagents.md explains each key.
description: OpenAI's Codex, which knows only the task
command: [codex, app-server]
key_env: CODEX_API_KEY
state_env: [CODEX_HOME]
base_url: https://api.openai.com/v1
model: null
prices: null
shell_tool: bash
patch_tool: apply_patch
settings: # its config.toml. With these it talks to base_url and to nobody else
  check_for_update_on_startup: false
  web_search: disabled
  allow_login_shell: false
  analytics: {enabled: false}
  feedback: {enabled: false}
  otel: {metrics_exporter: none}
  features: {
    apps: false, plugins: false, remote_plugin: false, daemon_auto_start: false, daemon_updates: false,
    in_app_updates: false, api_key_model_discovery: false, unbounded_connection_retries: false,
    shell_snapshot: false,
  }
