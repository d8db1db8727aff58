# What every protocol starts from. docs/providers.md explains each key.
name: ???
base_url: ???
key_env: null
key_header: authorization
context_window: null # tokens; null takes the server's own figure, or else that of windows, the catalogue or default_window
windows: {}
default_window: 128000
window_query: null
max_tokens: null
quirks: {}
stall: 300
idle: null
images: false
short_ids: false
text_calls: true
finish_reasons: {}
errors: {}
params: {}
headers: {}
prices: {}
catalogue: auto # the provider that genai-prices knows at base_url
notes:
  image: "[An image is left out here, because this model cannot read it.]"
  empty: (empty)
  bridge: I have the results.
  empty_reply: Your reply was empty. Go on with the task, or give your answer if it is done.
  bad_call: >-
    Your reply held a tool call that could not be used, so nothing ran and the reply was discarded. If you meant
    to make the call, use the tool interface, with one of your tools and valid arguments. If you cannot, reply with
    {"name": TOOL, "arguments": {...}} alone, with no other text and no code block. If you only meant to show it, give
    your answer again with the call in a code block.
