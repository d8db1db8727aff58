# Try: AZURE_OPENAI_API_KEY=... dshconf model=azure model.base_url=https://NAME.openai.azure.com/openai/v1 model.name=DEPLOYMENT
defaults: [_responses, _self_]
name: gpt-6.3-astra # the deployment's name, which finds its prices and window if it is the model's
key_env: AZURE_OPENAI_API_KEY
key_header: api-key
catalogue: azure
windows: {gpt-6*: 400000} # as for model=openai
stall: 600
images: true
