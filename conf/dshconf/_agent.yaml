# conf/config.yaml for a tree that lies under a key of another app's config.
defaults:
  - /_settings@_here_
  - /model: deepseek
  - /prompt: minimal
  - /world: local
  - /permissions: workspace-write
  - /app: run
  - /bundle/base@_here_
  - /bundle/rules@_here_
