# Try: llama-server --jinja -c 32768 -m MODEL.gguf & dshconf model=llamacpp
defaults: [_chat, _local, _self_]
name: default
base_url: http://127.0.0.1:8080/v1
window_query: {path: /props, field: n_ctx, remedy: start llama-server with a larger -c}
