# Try: OLLAMA_CONTEXT_LENGTH=64000 ollama serve & dshconf model=ollama model.name=qwen3-coder
defaults: [_chat, _local, _self_]
name: qwen3-coder
base_url: http://127.0.0.1:11434/v1
window_query:
  path: /api/ps
  field: context_length
  load: /api/generate
  remedy: start Ollama with a larger one, such as OLLAMA_CONTEXT_LENGTH=64000
