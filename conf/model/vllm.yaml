# Try: vllm serve MODEL --enable-auto-tool-choice --tool-call-parser PARSER & dshconf model=vllm model.name=MODEL
defaults: [_chat, _local, _self_]
name: "" # vLLM then takes the model that it serves
base_url: http://127.0.0.1:8000/v1
window_query: {path: /v1/models, field: max_model_len, remedy: start vLLM with a larger --max-model-len}
