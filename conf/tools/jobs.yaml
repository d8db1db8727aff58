# Try: dshconf tools.jobs.max_running=4
jobs:
  _target_: dshconf.tools.jobs.Jobs
  name: job
  wait: 60
  max_wait: 600
  max_running: 16
  max_ended: 16
  max_output: 16000
  inherit: true # the folder and the exported variables of the agent's shell
  description: >-
    Run a background command, with your shell's directory and exported variables. You are told when it ends. read
    gives its new output; wait first waits for its end. Jobs end with the session.
  parameters:
    command: For start; without a trailing &.
    id: For read, wait and kill.
    seconds: The longest to wait.
  notes:
    started: Started job {{ job.id }}.
    state: "[job {{ job.id }}: {{ job.state }}{% if job.state == 'exited' %} with code {{ job.status }}{% endif %}]"
    ended: >-
      [Job {{ job.id }} ({{ job.command | truncate(80) }})
      {{ 'was killed' if job.state == 'killed' else 'was lost' if job.status is none else 'exited with code ' ~ job.status }}.
      {{- ' Read its output with the ' ~ tool ~ ' tool.' if job.unread.size else '' }}]
    clipped: "[{{ bytes }} bytes left out]"
    none: There are no jobs.
    unknown: "Give the id of a job. Known: {{ ids | join(', ') or 'none' }}. Jobs do not survive a reopened session."
    bad_command: start needs a command, with no NUL character in it.
    too_many: "{{ limit }} jobs are running already. Wait for one, or kill one."
