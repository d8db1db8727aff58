# Always loaded.
plugins:
  log:
    _target_: dshconf.session.log.FileLog
    folder: null
  inbox:
    _target_: dshconf.loop.Inbox
  commands:
    _target_: dshconf.commands.Commands
  grants:
    _target_: dshconf.permissions.approval.Grants
  toolbox:
    _target_: dshconf.toolbox.Toolbox
    parallel: 10
    notes:
      error: "Error: {{ message }}"
      no_output: (no output)
      unknown_tool: "There is no tool named {{ name }}. The tools are: {{ tools | join(', ') or 'none' }}."
      bad_arguments: "Bad arguments for {{ name }}: {{ problem }}. Its parameters are: {{ parameters | join(', ') }}."
      bad_json: >-
        The arguments for {{ name }} are not complete, valid JSON ({{ problem }}), so it did not run.
        If they were cut off by the output limit, send a smaller call.
      cut_off: "Error: your reply was cut off by the output limit, so this call did not run. Send a smaller one."
      interrupted: >-
        Error: this call was interrupted and its outcome is unknown. Check its effects before you repeat it.
  loop:
    _target_: dshconf.loop.DefaultLoop
  fingerprint:
    _target_: dshconf.plugins.fingerprint.Fingerprints
  resume:
    _target_: dshconf.plugins.resume.Resumed
    notes: # by the id of a tool whose state ends with the process; sent only if that tool was used
      bash: >-
        [The session was reopened and the shell is new: it starts in the workspace, and the old one's directory,
        variables and background processes are gone.]
      jobs: "[The session was reopened, and its background jobs are gone.]"
  retry:
    _target_: dshconf.plugins.retry.Retry
    retries: 5
    first_wait: 0.5
    longest_wait: 60
