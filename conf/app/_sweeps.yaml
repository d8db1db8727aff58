# The settings of every app that runs or scores trials.
defaults: [_trials, _suites, _taggers, _self_]
budget: null # US dollars, over every run with this out=
verify: null # with task=, the command that scores a trial
check: true # before a task's first trial, prove that it can be scored here
labels: [] # a short name for each variant, in order
gate: false # exit with 1 if a variant is worse than the baseline
adaptive: false # stop giving trials to variants that are clearly behind
dropping:
  _target_: dshconf.experiments.adaptive.Dropping
  first: 10 # trials of each variant before any is dropped
  rounds: 20
  share: 0.5 # of the full grid; the most that a large sweep runs
scorers: # +bundle=[judge] adds a model
  verifier:
    _target_: dshconf.experiments.scoring.base.ScriptVerifier
reward: verifier # the metric that is the reward
processes: null # that run agents under the default launcher; null fits the cores and the sweep
hermetic: true
workspaces: false # keep each trial's files in out/workspaces
checkpoints: false # keep those of the profile, so that a fork of a trial gets the files of its step
retries: 2 # of a whole trial, after an infrastructure error
retry_wait: 2 # seconds, doubled each time
agent_faults: [overflow] # the causes of a failed turn that are verified and scored
hopeless: [auth, quota] # the causes that are not retried
plugin_defaults: # the overrides that go with a choice of Hydra plugin; the command line wins
  hydra/sweeper=optuna: [hydra.sweeper.direction=maximize, hydra.sweeper.max_failure_rate=1]
  hydra/launcher=ray:
    - ++hydra.launcher.ray.init.include_dashboard=false
    - ++hydra.launcher.ray.init.object_store_memory=null # the plugin's own value is an error on a running cluster
