# What DeepSeek's two endpoints share.
name: deepseek-flash
key_env: DEEPSEEK_API_KEY
context_window: 1000000
max_tokens: 256000
stall: 660 # a request may wait in DeepSeek's queue for ten minutes
idle: 120 # but gets keep-alives meanwhile
catalogue: deepseek
notes: {empty_reply: ""} # the same request is sent again, as in the official harness
replay_reasoning: always
images: [deepseek-flash, deepseek-v4-flash, deepseek-v4-flash-vision-exp]
params:
  thinking: {type: enabled}
prices: # US dollars per million tokens at peak hours; off-peak is half
  deepseek-flash: {input: 0.30, cached: 0.006, output: 1.20}
  deepseek-v4-flash: {input: 0.30, cached: 0.006, output: 1.20}
  deepseek-v4-pro: {input: 1.32, cached: 0.044, output: 3.96}
