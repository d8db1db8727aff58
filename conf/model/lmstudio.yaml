# Try: lms load MODEL --context-length 64000 && lms server start && dshconf model=lmstudio
defaults: [_chat, _local, _self_]
name: default # LM Studio then takes the model that is loaded
base_url: http://127.0.0.1:1234/v1
window_query:
  path: /api/v0/models
  field: loaded_context_length
  remedy: load the model with a larger --context-length
