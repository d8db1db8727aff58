# The standard profile under a key of your own app. In its defaults list: - dshconf@agent: standard
defaults:
  - _agent
  - /bundle/_standard@_here_
  - /profile/standard@_here_
  - override /bundle: [] # Hydra would put the profile's own list at the top of your tree, as a header is absolute
