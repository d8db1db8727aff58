_target_: dshconf.toolbox.prompt.Prompt
sections: # in order; NAME is the template sections/NAME.j2
  identity: true
  environment: false
  guidance: false
  tools: false
  plan: false
folders: []
vars: {}
texts: {} # by section, plain text in place of its template
