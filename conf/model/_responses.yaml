# What every option for OpenAI's Responses protocol starts from.
defaults: [_http, _self_]
_target_: dshconf.models.responses.ResponsesModel
quirks: # of OpenAI's older models
  gpt-4*: {max_tokens: 32768, lacks: {reasoning: {effort: high}, include: {}}}
  gpt-4o*: {max_tokens: 16384}
  o[134]*: {max_tokens: 100000}
