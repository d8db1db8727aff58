# Try: MOONSHOT_API_KEY=... dshconf model=kimi
defaults: [_chat, _self_]
name: kimi-k3
base_url: https://api.moonshot.ai/v1
key_env: MOONSHOT_API_KEY
catalogue: moonshotai
default_window: 262144
images: [kimi-k3*]
replay_reasoning: always
