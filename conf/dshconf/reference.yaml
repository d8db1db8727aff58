# The reference preset under a key of your own app. In its defaults list: - dshconf@agent: reference
defaults:
  - minimal
  - /patch/_reference@_here_
