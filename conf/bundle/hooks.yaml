# @package _global_
# @guard true
# Try: dshconf +bundle=[hooks] plugins.hooks.file=~/.claude/settings.json
plugins:
  hooks:
    _target_: dshconf.plugins.hooks.runner.Hooks
    file: null
    origin: null # a fork in another folder sets it to its parent's
    hooks: {
      PreToolUse: [], PostToolUse: [], PostToolUseFailure: [], UserPromptSubmit: [], SessionStart: [], Stop: [],
      SubagentStop: [], SubagentStart: [], PermissionRequest: [], PostToolBatch: [], StopFailure: [], SessionEnd: [],
      PreCompact: [], PostCompact: [], Notification: [],
    }
    sandbox: true # a hook can have its own sandbox: false
    timeout: 600
    max_output: 10000
    max_stops: 8
    aliases: # Claude Code's names for our tools
      - {tool: bash, name: Bash}
      - {tool: jobs, name: Bash, when: {action: start}}
      - {tool: terminal, name: Bash, when: {action: line}}
      - {tool: editor, name: Read, when: {command: view}}
      - {tool: editor, name: Write, when: {command: create}}
      - {tool: editor, name: Edit, when: {command: str_replace}}
      - {tool: editor, name: Edit, when: {command: insert}}
      - {tool: read_image, name: Read}
      - {tool: grep, name: Grep}
      - {tool: glob, name: Glob}
      - {tool: web_fetch, name: WebFetch}
      - {tool: web_search, name: WebSearch}
      - {tool: todo, name: TodoWrite}
      - {tool: ask_user, name: AskUserQuestion}
      - {tool: subagent, name: Agent}
      - {tool: subagent, name: Task}
      - {tool: skills, name: Skill}
      - {tool: plan, name: ExitPlanMode}
    fields: {path: file_path, file_text: content, old_str: old_string, new_str: new_string}
    notes:
      denied: "This did not run: one of the user's hooks blocked it. {{ text }}"
      ask: "A hook asks for approval. {{ text }}"
      refused: "This did not run: the user declined. {{ text }}"
      nobody: "This did not run: a hook asks for approval, and there is nobody to ask. {{ text }}"
      bad_input: "This did not run: a hook changed its arguments into ones that do not fit ({{ text }})."
      judge: 'Judge what the user asks about. Answer with JSON only: {"ok": true}, or {"ok": false, "reason": "why"}.'
      feedback: "[One of the user's hooks objects: {{ text }}]"
      context: "[From one of the user's hooks: {{ text }}]"
      stop: "[One of the user's hooks says that you are not done yet. {{ text }}]"
