# Try: dshconf +tools=[terminal] task="Step through the failing test in pdb"
terminal:
  _target_: dshconf.tools.terminal.tool.Terminals
  name: terminal
  columns: 120
  rows: 40
  env: {TERM: linux, EDITOR: vi, VISUAL: vi, GIT_EDITOR: vi}
  quiet: 0.7
  wait: 15
  max_wait: 600
  max_open: 8
  max_output: 16000
  description: >-
    Drive an interactive program, such as a debugger, a REPL or an editor. open starts a bash in a named terminal, with
    your shell's directory and exported variables. open and send type text, then press keys. They and read wait until
    the output pauses or wait_for appears, and give the screen.
  parameters:
    enter: Whether to press Enter after text.
    keys: "Such as Enter, Escape, Tab, Up, PageDown, F2, Ctrl-C, Alt-X, or one character."
    wait_for: A regular expression, sought in new output.
    seconds: The longest to wait.
  notes:
    state: >-
      [{{ name }}: {% if status is not none %}{{ 'lost' if status < 0 else 'ended with code %d' % status }}{% elif at_prompt
      %}at the shell's prompt{% else %}running; cursor at row {{ row }}, column {{ column }}{% endif %}]
    not_found: "[{{ pattern }} did not appear.]"
    skipped: "[Some output came too fast to be shown. Send it to a file.]"
    clipped: "[{{ bytes }} bytes left out]"
    closed: Closed {{ name }}.
    none: No terminal is open.
    unknown: "No terminal named {{ name }} is open. Open: {{ names | join(', ') or 'none' }}."
    taken: "{{ name }} is open already. Send to it, close it, or give another name."
    too_many: "{{ limit }} terminals are open already. Close one."
    not_entered: "{{ why }} [That line was not entered, and nothing after it was typed. Ctrl-C clears what is left of it.]"
    ended: Nothing was typed. Open it again.
    other_sandbox: >-
      Nothing was typed: {{ name }} was opened under other permissions than those that hold now. Open another terminal.
    not_typed: Only open and send take text and keys.
    too_long: "One call may type {{ text }} characters and press {{ keys }} keys."
    bad_key: "There is no key named {{ key }}. Give words as text."
    bad_name: "A name has 1 to {{ limit }} characters."
    bad_pattern: "wait_for is not a usable regular expression: {{ problem }}"
    no_pty: This world has no terminals.
