# Try: GEMINI_API_KEY=... dshconf model=gemini +model.params.reasoning_effort=high
defaults: [_chat, _self_]
name: gemini-3.8-flash
base_url: https://generativelanguage.googleapis.com/v1beta/openai
key_env: GEMINI_API_KEY
catalogue: google
default_window: 1000000
stall: 600 # thinking is not streamed
images: true
unsigned_call: {google: {thought_signature: skip_thought_signature_validator}} # for calls that another model made
