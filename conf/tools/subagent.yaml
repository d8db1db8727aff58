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
  agents: # the first is the default
    fresh: &in_process
      _target_: dshconf.plugins.subagents.local.InProcess
      description: knows only the task
      fork: false
      compose: [] # command-line words for its tools, prompt and plugins; with none it has the parent's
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
    empty: The task is empty.
    unknown: "There is no agent named {{ name }}. The agents are: {{ agents | join(', ') }}."
    unstarted: "The subagent could not start: {{ error }}"
    unfinished: |-
      The subagent did not finish ({{ report.error or report.status }}), and may have changed files.
      {% if report.text %}
      Its last message: {{ report.text }}
      {% endif %}
