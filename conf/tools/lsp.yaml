# Try: dshconf +tools=[lsp] tools.lsp.servers.basedpyright=null
lsp:
  _target_: dshconf.tools.lsp.tool.Lsp
  name: lsp
  timeout: 60
  diagnostics_wait: 20
  max_results: 200
  max_output: 16000
  skip: [.git, .hg, .venv, venv, .tox, node_modules, target, __pycache__]
  servers: # for a file, the first that takes its extension and is installed
    basedpyright:
      command: [basedpyright-langserver, --stdio]
      languages: {py: python, pyi: python}
      watch: [pyproject.toml, pyrightconfig.json]
      ready: " source file" # as in "Found 3 source files"
      settings: {basedpyright: {analysis: {typeCheckingMode: standard}}}
    pyright:
      command: [pyright-langserver, --stdio]
      languages: {py: python, pyi: python}
      watch: [pyproject.toml, pyrightconfig.json]
      ready: " source file" # as in "Found 3 source files"
    pylsp:
      command: [pylsp]
      languages: {py: python, pyi: python}
      encoding: utf-32 # it counts characters, whatever the protocol says
    typescript:
      command: [typescript-language-server, --stdio]
      languages: {ts: typescript, tsx: typescriptreact, js: javascript, mjs: javascript, jsx: javascriptreact}
      watch: [tsconfig.json, package.json]
      options: {tsserver: {useSyntaxServer: never}} # which answers from the open files alone while the project loads
    gopls: {command: [gopls], languages: {go: go}, watch: [go.mod]}
    rust: {command: [rust-analyzer], languages: {rs: rust}, watch: [Cargo.toml], indexes: true}
    clangd:
      command: [clangd]
      languages: {c: c, h: c, cc: cpp, cpp: cpp, hpp: cpp}
      watch: [compile_commands.json]
      indexes: true
      change: {forceRebuild: true} # or it says nothing about a text that it has seen
  description: >-
    Ask a language server about a source file. definition, references and hover need line and symbol; symbols outlines
    the file, and diagnostics lists its problems.
  parameters:
    line: From 1.
    symbol: A name as it is written on that line.
    column: In characters, from 1. Only needed if the name is on the line twice.
  notes:
    symbol: >-
      {{ line }}: {{ ('symbol file module namespace package class method property field constructor enum interface
      function variable constant string number boolean array object key null member struct event operator
      type-parameter'.split())[kind] | default('symbol') }} {{ symbol }}
    diagnostic: "{{ line }}: {{ {2: 'warning', 3: 'note', 4: 'hint'}.get(severity, 'error') }}: {{ message }}"
    nothing: "{{ 'No problems found.' if operation == 'diagnostics' else 'Nothing found.' }}"
    more: "[{{ count }} more left out]"
    clipped: "[{{ bytes }} bytes left out]"
    no_position: give a line from 1 to {{ lines }}, and a symbol on it.
    not_there: "that is not on line {{ line }}, which reads: {{ text }}"
    no_server: no language server is set for {{ path }} (tools.lsp.servers).
    missing: no language server for {{ path }} is installed; it needs {{ programs | join(' or ') }} on the PATH.
    timeout: the language server did not answer in {{ seconds }} s.
    silent: the language server has not reported on this file in {{ seconds }} s, so it may still have problems.
    ended: "the language server ended{{ ' (%s)' % problem if problem }}. The next call starts it again."
    rejected: "the language server could not answer: {{ problem }}"
