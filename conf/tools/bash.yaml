# Try: dshconf tools.bash.timeout=60
bash:
  _target_: dshconf.tools.bash.Bash
  name: bash
  timeout: 300
  max_timeout: 1800 # for a call's own `timeout`, which a description under `parameters` offers
  max_output: 16000
  terminal: auto # a PTY, unless pipe_safe has all of a command's programs: a pipe is many times faster for bulk
  pipe_safe:
    unbuffered: [cat, tail, tee, dd, echo, printf, sleep, wait, cd, export, set, test, "[", "[[", ":", "true", "false"]
    nonstop: [cat, dd, echo, printf, "yes", seq, head, tr, base64, fold, cut, sort, wc, od, zcat, ls, git, rg, pwd, mkdir,
      touch, cp, mv, rm]
  description: >-
    Run a command in a bash shell that starts in the workspace and keeps its directory, variables and background
    processes between calls. Write the command as you would type it, with no extra escaping. It cannot read input.
    Long output loses its middle, so narrow it with grep, or with sed -n '10,25p' FILE. Start anything long-running in
    the background with &.
  parameters:
    command: The command to run. Relative paths are fine.
  notes:
    finished: "[exit code: {{ status }}]"
    clipped: "[{{ bytes }} bytes left out. To see them, send the output to a file and search it with grep -n.]"
    timeout: "[timed out after {{ seconds }} s and was ended. The shell kept its directory and variables.]"
    stuck: >-
      [timed out after {{ seconds }} s. The shell had to be ended too and its state is lost: the next command starts
      in the workspace with a fresh environment.]
    exited: >-
      [shell exited: code {{ status }}. Its state is lost: the next command starts in the workspace with a fresh
      environment.]
    restarted: "[The shell had ended and its state was lost. This command ran in a new one, in the workspace.]"
    bad_command: The command is empty or holds a NUL character.
