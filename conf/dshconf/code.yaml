# The code profile under a key of your own app. In its defaults list: - dshconf@agent: code
defaults:
  - _agent
  - /bundle/_standard@_here_
  - /profile/code@_here_
  - override /bundle: [] # as in standard.yaml
