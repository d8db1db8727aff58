# Try: XAI_API_KEY=... dshconf model=xai
defaults: [_chat, _self_]
name: grok-4.7
base_url: https://api.x.ai/v1
key_env: XAI_API_KEY
catalogue: x-ai
default_window: 256000
stall: 600 # reasoning can be silent for minutes
images: [grok-4*]
