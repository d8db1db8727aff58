# What grep and glob share.
program: rg
timeout: 60
max_scan: 1000000
notes:
  nothing: No matches. What git ignores is skipped, unless path names it.
  clipped: "[Showing {{ shown }} of {{ '' if whole else 'at least ' }}{{ total }}. Narrow the search for the rest.]"
  too_many: "The matches are over the {{ limit }} bytes that a script can get. Narrow the search."
  unreadable: "[Some files or folders could not be read.]"
  withheld: >-
    [The user's rules guard {{ paths[:10] | join(', ') }}{{ ' and more' if paths[10:] else '' }}, so those matches are
    left out. If you need one, name it in path.]
  not_found: "{{ path }} is not a file or a folder."
  nul: An argument holds a NUL character. In a regex, write \x00.
  timeout: The search took over {{ seconds }} s and was ended. Narrow its path.
  failed: "ripgrep failed with status {{ status }}. {{ problem }}"
  missing: >-
    ripgrep ({{ program }}) is not installed. Use grep or find in the shell for now, and tell the user to install it:
    apt install ripgrep, or brew install ripgrep.
