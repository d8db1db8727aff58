# Try: OPENROUTER_API_KEY=... dshconf model=openrouter model.name=VENDOR/MODEL
defaults: [_chat, _self_]
name: deepseek/deepseek-v4-flash
base_url: https://openrouter.ai/api/v1
key_env: OPENROUTER_API_KEY
catalogue: openrouter
windows: {deepseek/deepseek-v4*: 1048576}
default_window: 262144
idle: 120
reports_cost: true
cache_breakpoints: ["*anthropic/*"]
alternate_roles: [mistralai/*]
