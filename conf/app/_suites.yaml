# How suite= is read, and which of its tasks are picked. See docs/tasks.md
only: null # a name or a glob, or a list of them
skip: null
sample: null # this many of the rest; a larger sample holds the smaller one
seed: 0
verifier_seconds: 600 # where task.toml sets none
reward_range: [0, 1] # likewise
readers: {} # the first that finds tasks is used; any other folder holds one folder a task
