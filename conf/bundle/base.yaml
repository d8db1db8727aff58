# @package _global_
# Always loaded.
plugins:
  log:
    _target_: dshconf.session.log.FileLog
    folder: null
  inbox:
    _target_: dshconf.loop.Inbox
    max_image_side: 2000
    max_image_bytes: 1000000
  commands:
    _target_: dshconf.commands.Commands
  grants:
    _target_: dshconf.permissions.approval.Grants
  toolbox:
    _target_: dshconf.toolbox.Toolbox
    parallel: 10
    offer: ["*"] # the model is offered the tools that match one of these, by name or row id
    hide: [] # and none of these. Other tools can still call the rest
    notes:
      error: "Error: {{ message }}"
      no_output: (no output)
      unknown_tool: "There is no tool named {{ name }}. The tools are: {{ tools | join(', ') or 'none' }}."
      bad_arguments: "Bad arguments for {{ name }}: {{ problem }}. Its parameters are: {{ parameters | join(', ') }}."
      bad_json: >-
        The arguments for {{ name }} are not complete, valid JSON ({{ problem }}), so it did not run.
        {{ 'If they were cut off by the output limit, send a smaller call.' if 'truncated' in problem
        else 'Correct them and call it again.' }}
      cut_off: "Error: your reply was cut off by the output limit, so this call did not run. Send a smaller one."
      interrupted: >-
        Error: this call was interrupted and its outcome is unknown. Check its effects before you repeat it.
      not_started: "Error: the turn was interrupted before this call started, so it did not run."
  repair: # Try: dshconf -m suite=examples/tasks 'plugins.repair=null,{}'
    _target_: dshconf.plugins.repair.plugin.Repair
    tool_aliases: # to a tool's name or row id. A name that differs only in case needs none
      execute_bash: bash
      run_shell_command: bash
      str_replace_based_edit_tool: editor
    tool_noise: ['^\s+|\s+$', '^(functions|default_api|tools?)[.:]', '<\|.*'] # left out of a name that is no tool's
    argument_aliases: # by tool
      bash: {cmd: command}
      editor: {insert_text: new_str, old_string: old_str, new_string: new_str, file_path: path, content: file_text}
      read_image: {file_path: path}
    ignored: # by tool: extra arguments that only comment on a call. These tools also ignore any that is null
      bash: &remarks [description, explanation]
      jobs: *remarks
      editor: *remarks
      grep: *remarks
      glob: *remarks
      subagent: *remarks
      run_code: *remarks
      terminal: *remarks
      read_image: []
      web_fetch: []
      web_search: []
    usual: # by tool: extra arguments whose value asks for what it does anyway. Any other is refused
      bash: {run_in_background: false, is_background: false, background: false, restart: false}
    wrappers: [arguments, parameters, args, input] # a lone key around all the arguments
    raw_controls: true # a line end or a tab that a JSON string does not escape
    decode_strings: true # "[2, 3]" where the schema wants an array, and the like
    paths: [path, file_path] # arguments that name a file, which may only look like the real name
    editors: [editor] # tools that get the real name even for a call that writes; `create` gets only the real folder
    notes:
      used: "[{{ written | tojson }} does not exist. Used {{ real | tojson }}, which looks the same.]"
      exists: "[{{ written | tojson }} does not exist, but {{ real | tojson }}, which looks the same, does.]"
      twin: "[This is a new file. {{ real | tojson }}, which looks the same, is another one and was not changed.]"
  loop:
    _target_: dshconf.loop.DefaultLoop
  workspace:
    _target_: dshconf.plugins.workspace.WorkspaceCheck
    notes:
      too_deep: "This did not run: a path may be at most {{ limit }} folders deep."
      copied: "The workspace is now {{ workspace }}, a copy of the earlier one. Work only in the copy."
  fingerprint:
    _target_: dshconf.plugins.fingerprint.Fingerprints
  resume:
    _target_: dshconf.plugins.resume.Resumed
    notes: # by the id of a tool whose state ends with the process; sent only if that tool was used
      bash: >-
        [The session was reopened and the shell is new: it starts in the workspace, and the old one's directory,
        variables and background processes are gone.]
      jobs: "[The session was reopened, and its background jobs are gone.]"
      terminal: "[The session was reopened, and its terminals are gone.]"
  secrets:
    _target_: dshconf.plugins.secrets.plugin.SecretMasking
    files: [
      .env, .env.*, .env-*, .env_*, "*.env", "*.env~", .envrc, .flaskenv, .dev.vars, .secrets,
      .npmrc, .pypirc, .netrc, .git-credentials,
    ]
    templates: ["*example*", "*sample*", "*template*", "*.dist"]
    skip: [.git, node_modules, .venv, site-packages, __pycache__]
    folders: [] # searched besides the project
    editors: [editor]
    exempt: [subagent, todo, ask_user, plan]
    notes:
      command: >-
        This did not run: {{ mask }} is a mask that you see in place of a secret, not its value. Let the program read
        the value from its variable or file, and change such a file with the editor or sed.
      edit: >-
        Nothing was written: {{ mask }} is a mask that you see in place of a secret, and it cannot stand for its value
        here. Leave that text out of the edit, refer to the variable, or copy the file with a command.
  answer: # acts only under output_schema=FILE, and in a subagent that was given a schema
    _target_: dshconf.plugins.answer.StructuredAnswer
    retries: 2
    notes:
      wanted: "[When you are done, your last message must be only JSON that fits this schema: {{ schema }}]"
      misfit: |-
        The answer does not fit the schema: {{ problem }}
        Answer again, with only JSON that fits this: {{ schema }}
  goal: # acts only under goal=, verify= or /goal. Try: dshconf goal="Make the tests pass" verify="pytest -q"
    _target_: dshconf.plugins.goals.plugin.Goals
    verify: null
    rounds: 20
    fresh: false
    timeout: 600
    max_output: 8000
    met: GOAL MET
    blocked: GOAL BLOCKED
    notes:
      brief: |-
        [Keep working until this goal is met.
        <goal>
        {{ goal.text }}
        </goal>
        {% if goal.verify %}
        After each of your answers this command runs in the workspace, and the goal is met when it succeeds: {{ goal.verify }}
        Make it succeed by doing the work, not by weakening what it checks.
        {% else %}
        Once you have checked that all of it is met, end your answer with the line: {{ met }}
        {% endif %}
        If you cannot get further without the user, end your answer with the line: {{ blocked }}: the reason]
      round: |-
        {% if check %}
        [The goal is not met: its command {{ 'ran for more than %g s' % seconds if check.status is none else 'exited with code ' ~ check.status }}. Go on.]
        {{ check.output }}
        {%- else %}
        [The goal is still open. Go on, or end your answer with the line {{ met }} or {{ blocked }}: the reason]
        {%- endif %}
      fresh: |-
        [A new round begins, with an empty context. The files hold the work so far.]
        {% for request in requests[:1] + requests[1:][-4:] %}
        <user_said>
        {{ request }}
        </user_said>
        {% endfor %}
        <last_answer>
        {{ report | truncate(4000) }}
        </last_answer>
      go_on: Go on with the goal.
      dropped: "[The user has set the goal aside. Work on it no further unless they ask.]"
      clipped: "[{{ bytes }} bytes left out]"
  retry:
    _target_: dshconf.plugins.retry.Retry
    retries: 5
    first_wait: 0.5
    longest_wait: 60
    stall_retries: 2
    longest_silence: 600
  rejections:
    _target_: dshconf.plugins.rejections.Rejections
    notes:
      image: "[An image is left out here, because the provider rejected it.]"
      message: "[This is left out, because the provider rejected it.]"
