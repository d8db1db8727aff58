defaults:
  - dshconf@agent: standard # or minimal
  - _self_
  - override permissions@agent.permissions: read-only

repository: .
questions:
  - What does this project do?
  - How are its tests run?

agent:
  workspace: ${repository}
  limits: {steps: 20}

hydra:
  searchpath: [pkg://dshconf.conf]
