# Try: dshconf +tools=[subagent] 'tools.subagent.agents.fresh.compose=[profile=minimal]'
subagent:
  _target_: dshconf.plugins.subagents.tool.Subagent
  name: subagent
  depth: 2
  guards: [rules, plan, hooks] # the parent's plugins that a child has, whatever it composes
  without: [checkpoints, session_commands] # those that it never has
  description: >-
    Hand a self-contained task, such as a broad search, to another agent in this workspace and get back only its
    report. Calls in one reply run in parallel, so give them different files to change. Do small things yourself.
  parameters:
    task: The goal, what is already known, and what to report.
    schema: A JSON Schema, if the report must be JSON that fits it.
    background: Go on meanwhile; its report comes as a message.
    worktree: Give it its own git worktree and branch, made from HEAD.
  control: # the second tool, which goes with parameters.background
    _target_: dshconf.plugins.subagents.control.SubagentControl
    name: subagent_control
    max_running: 8
    max_wait: 600
    max_report: 24000
    description: Manage background subagents. send also restarts one that has ended. wait without an id waits for any.
    notes:
      started: Started subagent {{ child.id }}{{ ' on the branch ' ~ child.worktree if child.worktree else '' }}. Its report will come as a message.
      line: "{{ child.id }} ({{ child.state }}{{ ', branch ' ~ child.worktree if child.worktree else '' }}): {{ child.title }}"
      ended: |-
        [Subagent {{ child.id }} ({{ child.title }}) {{ {'lost': 'was cut off by a restart, a fork or a change of settings', 'stopped': 'was stopped'}.get(child.state, child.state) }}.
        {{- ' It may have changed files' ~ (' on the branch ' ~ child.worktree if child.worktree else '') ~ '.' if child.state in ('lost', 'stopped') else '' }}]
        {{ child.report }}
      message: "[From the agent who gave you the task] {{ text }}"
      sent: Sent to subagent {{ child.id }}.
      running: "[Still running: {{ ids | join(', ') }}.]"
      clipped: "[{{ bytes }} bytes left out]"
      none: There are no background subagents.
      idle: No subagent is running.
      empty: send needs a message.
      deaf: The agent {{ child.agent }} takes no messages. Start another with the whole task.
      unknown: "Give the id of a subagent. Known: {{ ids | join(', ') or 'none' }}."
      too_many: "{{ limit }} subagents are running already. Wait for one, or stop one."
  agents: # the first is the default
    fresh: &in_process
      _target_: dshconf.plugins.subagents.local.InProcess
      description: knows only the task
      fork: false
      compose: [] # overrides for its tools, prompt and plugins; with none it has the parent's
      model: {} # fields that differ from the parent's model
      notes:
        task: |-
          {{ task }}

          [You are a subagent, with a shell of your own. Do only the task above. Your last message is all that the agent who gave it will see, so make it a complete, concise report.]
    fork:
      <<: *in_process
      description: also sees this conversation
      fork: true
  notes:
    agents: "{% for name, about in agents.items() %}{{ name }}{{ ' (default)' if loop.first }}: {{ about }}.{{ ' ' if not loop.last }}{% endfor %}"
    plan: Only the agent who gave you the task can end plan mode. Give your findings as your report.
    misfit: "its answer does not fit the schema: {{ problem }}"
    read_only: A worktree cannot be made while files are read-only.
    in_worktree: |-
      {{ task }}

      [Your workspace is a git worktree of your own, on the branch {{ branch }}. Work only there, and commit your changes.]
    worktree: >-
      [{% if holds == 'removed' %}It left no changes, so its worktree was removed.
      {%- elif holds == 'committed' %}Its commits are on the branch {{ branch }}, in the worktree {{ folder }}. They are not merged.
      {%- else %}Its worktree {{ folder }} (branch {{ branch }}) holds {{ holds }} files. Nothing is merged.{% endif %}]
    empty: The task is empty.
    unknown: "There is no agent named {{ name }}. The agents are: {{ agents | join(', ') }}."
    unstarted: "The subagent could not start: {{ error }}"
    unfinished: |-
      The subagent did not finish ({{ report.error or report.status }}), and may have changed files.
      {% if report.text %}
      Its last message: {{ report.text }}
      {% endif %}
