# @package _global_
# For a benchmark's throwaway container; the Harbor agent always adds it. Try: dshconf patch=[harbor] --dump-config
world:
  keep_background: true # the verifier may look for a server that the task asked for
limits: {cost_ceiling: null, repeats: null}
tools:
  jobs: null # a job ends with the session, and the prompt would send servers there
  ask_user: null # nobody is there
plugins:
  secrets: null # finding a password may be the task
  workspace: null # replacing the folder may be the task
  checkpoints: null # nobody will rewind, and the workspace may be the whole file system
