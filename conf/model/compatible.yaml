# Any chat-completions server. Try: dshconf model=compatible model.base_url=URL model.name=NAME model.key_env=VARIABLE
defaults: [_chat, _self_]
name: default
alternate_roles: true # some chat templates demand it, and the name does not tell which
