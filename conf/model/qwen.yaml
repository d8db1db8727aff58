# Alibaba Cloud Model Studio, in Singapore. Try: DASHSCOPE_API_KEY=... dshconf model=qwen
defaults: [_chat, _self_]
name: qwen3.8-max
base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
key_env: DASHSCOPE_API_KEY
catalogue: null # genai-prices does not have this provider
default_window: 262144
