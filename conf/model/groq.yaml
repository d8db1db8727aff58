# Try: GROQ_API_KEY=... dshconf model=groq +model.params.reasoning_effort=high
defaults: [_chat, _self_]
name: openai/gpt-oss-120b
base_url: https://api.groq.com/openai/v1
key_env: GROQ_API_KEY
catalogue: groq
