# Try: MISTRAL_API_KEY=... dshconf model=mistral
defaults: [_chat, _self_]
name: mistral-medium-3-5
base_url: https://api.mistral.ai/v1
key_env: MISTRAL_API_KEY
catalogue: mistral
images: [mistral-medium*, mistral-large*, mistral-small*, ministral*]
alternate_roles: true
short_ids: true
params:
  stream_options: null # the usage comes without it
