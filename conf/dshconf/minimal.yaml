# The minimal profile under a key of your own app. In its defaults list: - dshconf@agent: minimal
defaults:
  - _agent
  - /profile/minimal@_here_
