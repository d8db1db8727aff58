# The root of the tree. See the result of any command line with: dshconf --dump-config
defaults:
  - _settings
  - _self_
  - model: deepseek
  - prompt: minimal
  - world: local
  - permissions: workspace-write
  - app: run
  - bundle/base
  - bundle/rules
  - profile: standard # it lists the tools and the other bundles
  - agent: null # codex or acp runs another harness in place of ours
  - patch: []
