# Try: ZAI_API_KEY=... dshconf model=glm
defaults: [_chat, _self_]
name: glm-5.3
base_url: https://api.z.ai/api/paas/v4
key_env: ZAI_API_KEY
catalogue: zai
stall: 600 # a call arrives only once it is whole
