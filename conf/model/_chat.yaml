# What every chat-completions option starts from.
defaults: [_http, _self_]
_target_: dshconf.models.chat.ChatModel
system_role: system
max_tokens_field: max_tokens
replay_reasoning: own
think_tags: false
reports_cost: false
alternate_roles: false
cache_breakpoints: false
unsigned_call: null
