# Try: dshconf +tools=[run_code] tools.run_code.limits.subagents=10
run_code:
  _target_: dshconf.plugins.code_mode.tool.RunCode
  name: run_code
  python: python3 # in the world; 3.8 or later
  limits: # of one script
    compute: 120 # seconds in which it waits for no call
    seconds: 3600
    calls: 1000
    subagents: 100
    images: 10
  max_output: 16000
  on_demand: [mcp__*] # only scripts get these tools, once their schemas take more than max_offered bytes
  max_offered: 3000
  description: |-
    Run a Python script in which the other tools are functions, as in bash(command="ls"). You get only what it prints, so loop, filter and combine there.
    - A call returns its text, with .exit_code, .notes and .json(). One that fails or is refused raises ToolError.
    - parallel(function, items) maps side by side, and puts a ToolError in place of each failed item.
    - Given a JSON Schema as schema={...}, a subagent returns the parsed answer.
    - tools("words") searches the functions and returns their signatures.
    The script can read files. To change one, run a program or use the network, it must call a function. No variable lasts to the next script.
  notes:
    functions: |-
      {% if entries %}
      [Functions for {{ tool }} scripts]
      {{ entries | join('\n') }}
      {% endif %}
      {% if gone %}
      [No longer functions: {{ gone | join(', ') }}]
      {% endif %}
    function: |-
      {{ function.signature }}
        {{ function.description }}
      {% for name, text in function.parameters.items() %}
        {{ name }}: {{ text }}
      {% endfor %}
        {{ function.definitions }}
    on_demand: >-
      Print tools("name or words") for the signatures of these:
      {% if names %}{{ names | join(', ') }}{% else %}{% for name, count in groups.most_common(40) %}{{ name }} ({{ count }}){{ ', ' if not loop.last }}{% endfor %}{{ ' and more' if groups | length > 40 }}{% endif %}
    found: |-
      {{ described | join('\n') or 'No function matches.' }}
      {% if names %}
      Others: {{ names | join(', ') }}{{ ' and %d more' % more if more }}
      {% endif %}
    failed: "[The script failed with code {{ status }}.{{ ' The calls that it made are not undone.' if calls }}]"
    stopped: >-
      [The script was ended: it {{ {
      'compute': 'ran for %g s besides its calls' % limits.compute,
      'seconds': 'ran for %g s' % limits.seconds,
      'calls': 'may make %d calls' % limits.calls,
      'subagents': 'may start %d subagents' % limits.subagents,
      'images': 'may print %d images' % limits.images,
      'garbled': 'wrote to the pipe that carries its calls'}[why] }}.{{ ' The calls that it made are not undone.' if calls }}]
    clipped: "[{{ bytes }} bytes left out. Print less.]"
    cut: The command ran, but its output is over the 1 MB that a script can get. Send it to a file, and open() that.
    no_python: "Scripts cannot run, because {{ python }} is not installed where the workspace is. Tell the user."
    old_python: "Scripts cannot run, because {{ python }} is older than 3.8. Tell the user to set tools.run_code.python."
    no_programs: a script cannot run programs or native code itself. Call the function for commands.
    no_network: a script cannot use the network itself. Call a function that can.
    no_writing: "a script can write only in {{ temp }}. Call a function to change other files."
    guarded: a rule of the user's guards this path, so a script cannot read it.
    too_large: "The arguments are over {{ limit }} bytes."
