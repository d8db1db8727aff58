# @package _global_
# @guard start
# Try: dshconf +bundle=[plan] plugins.plan.start=true
plugins:
  plan:
    _target_: dshconf.plugins.plan.Plan
    start: false
    usable: [bash, editor, jobs, terminal, ask_user] # besides the read-only tools
    name: exit_plan_mode
    description: In plan mode only, ask the user to approve your finished plan.
    parameters:
      plan: The whole plan, in Markdown.
    notes:
      entered: >-
        [Plan mode is on. Files are read-only, and commands run in a separate shell that starts in the workspace.
        Tests can run, and the temp folder is writable. Investigate, then
        {{ 'report what you found' if subagent else 'call ' ~ tool ~ ' with your plan' }}.
        Change nothing{{ '' if subagent else ' until the user approves it' }}.]
      left: "[Plan mode is off. Your usual shell and permissions are back.]"
      reason: Approving this plan ends plan mode and lets the agent carry it out.
      approved: The user approved the plan. Carry it out.
      lasting: "The plan that the user last approved:\n{{ plan }}"
      refused: The user did not approve the plan, so plan mode is still on. Ask what should change.
      nobody: There is nobody to approve the plan, so plan mode is still on. Give the plan as your answer.
      not_planning: Plan mode is off, so no approval is needed. Carry on.
      empty: The plan is empty.
      unusable: >-
        {{ name }} could change things, so it cannot run in plan mode.
        {{ 'Report what you found.' if subagent else 'Call ' ~ tool ~ ' when your plan is ready.' }}
