# Check this machine and this config. Try: dshconf doctor, or dshconf doctor ask=true to call the model once
_target_: dshconf.apps.cli.doctor.Doctor
ask: false
question: Reply with the word OK.
timeout: 15
programs: # a missing one is a failure if one of these rows is in the config, and otherwise a note
  bash: {needed_by: [tools.bash, tools.jobs], remedy: install bash}
  rg: {needed_by: [tools.grep, tools.glob], remedy: "install ripgrep: apt install ripgrep, or brew install ripgrep"}
  git: {needed_by: [], remedy: "install git: apt install git, or brew install git"}
toolchains: [ # each that works outside the sandbox must work inside
  python3 --version, node --version, npm --version, uv --version, cargo --version, go version, java -version,
  ruby --version, conda --version, git config --list, rg --version,
]
extras:
  mcp: {module: mcp, needed_by: [plugins.mcp]}
  acp: {module: acp}
  telemetry: {module: opentelemetry.exporter.otlp.proto.http, needed_by: [plugins.telemetry]}
  joblib: {module: hydra_plugins.hydra_joblib_launcher}
  ray: {module: hydra_plugins.hydra_ray_launcher}
  submitit: {module: hydra_plugins.hydra_submitit_launcher}
  optuna: {module: hydra_plugins.hydra_optuna_sweeper}
  tune: {module: gepa}
  harbor: {module: harbor}
