# Any chat-completions server. Try: dshconf model=compatible model.base_url=URL model.name=NAME model.key_env=VARIABLE
defaults: [_chat, _self_]
name: default
alternate_roles: true # some chat templates demand it, and the name does not tell which
window_query: # those of the four local options, for a base_url that starts with http://
  - {path: /api/ps, field: context_length, load: /api/generate, remedy: start Ollama with a larger OLLAMA_CONTEXT_LENGTH}
  - {path: /props, field: n_ctx, remedy: start llama-server with a larger -c}
  - {path: /v1/models, field: max_model_len, remedy: start vLLM with a larger --max-model-len}
  - {path: /api/v0/models, field: loaded_context_length, remedy: load the model with a larger --context-length}
