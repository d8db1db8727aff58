# @package _global_
# Try: dshconf 'plugins.rules.deny=[{command: git push}, {path: .env}]'
plugins:
  rules:
    _target_: dshconf.plugins.rules.gate.Rules
    allow: []
    ask: []
    deny: []
    shipped: # ask rules, except under permissions=full-access. An allow rule lifts one; null removes it
      force_push:
        command: git push -f|--force|--force-with-lease|--mirror|-d|--delete|--prune
        unless: -n|--dry-run
        reason: &remote It can destroy history on the remote.
      force_refspec: {command: "git push +*|:?*", unless: -n|--dry-run, reason: *remote}
      hard_reset: {command: git reset --hard, local: true, reason: &discards It discards uncommitted work.}
      clean: {command: git clean -f|--force, unless: -n|--dry-run, local: true, reason: It deletes untracked files.}
      checkout_all: {command: git checkout, covers: ., local: true, reason: *discards}
      checkout_force: {command: git checkout|switch -f|--force|--discard-changes, local: true, reason: *discards}
      restore_all: {command: git restore, covers: ., unless: -S|--staged, local: true, reason: *discards}
      restore_both: {command: git restore -W|--worktree, covers: ., local: true, reason: *discards}
      stash_clear: {command: git stash clear, local: true, reason: It deletes every stash.}
      wipe: {command: rm, covers: ., local: true, reason: &wipes It wipes the workspace.}
      wipe_history: {command: rm, covers: .git, local: true, reason: It deletes the repository's history.}
      find_delete:
        command: find -delete
        covers: .
        unless: &filters -name|-iname|-path|-ipath|-regex|-iregex|-empty|-newer|-mtime|-mmin|-size|-xtype
        local: true
        reason: *wipes
      find_rm: {command: find * rm -exec, covers: ., unless: *filters, local: true, reason: *wipes}
      mcp: {tool: mcp__*, reason: An MCP server acts outside the sandbox.}
    arguments: # by a tool's name or row id; the last pattern that matches counts
      "*": {command: command, path: path paths, url: url}
      bash: {command: command, shell: true}
      jobs: {command: command, like: bash}
      editor: {path: path}
      mcp__*: {command: command, path: path paths file_path source destination, url: url, confined: false}
    programs:
      shells: [bash, sh, dash, zsh, ksh, su]
      prefixes: {
        env: 0, sudo: 0, doas: 0, xargs: 0, timeout: 1, time: 0, nice: 0, nohup: 0, setsid: 0, stdbuf: 0, command: 0,
        builtin: 0, exec: 0, watch: 0, flock: 1, busybox: 0,
      }
      writers: {tee: all, touch: all, mkdir: all, rm: all, rmdir: all, mv: all, cp: last, ln: last, install: last}
      valued:
        git: -C -c --git-dir --work-tree --namespace
        env: -u -C --unset --chdir
        sudo: -u -g -C -D -h -p -R -T -U --user --group
        doas: -u
        xargs: -a -d -E -I -L -n -P -s --max-args --max-procs
        timeout: -k -s --kill-after --signal
        time: -f -o
        nice: -n
        stdbuf: -i -o -e
        exec: -a
        watch: -n
        flock: -w
        touch: -r -d -t
        mkdir: -m
    marker: "# outside-sandbox"
    blocked: [Read-only file system, Permission denied, Operation not permitted, could not write config file, docker.sock]
    offline: [Network is unreachable, Could not resolve, name resolution, Failed to connect, Connection refused]
    notes:
      ask: "It matches the ask rule ({{ rule }})."
      write: The sandbox keeps this path read-only.
      write_in: "It writes outside the sandbox. For this command, all of {{ folders | join(' and ') }} would be writable. Keys stay hidden."
      leave: >-
        It would run with no sandbox: with the network, and able to read and change all your files, including keys and
        other hidden ones.
      denied: "This did not run: the user's rule ({{ rule }}) forbids it. {{ reason ~ ' ' if reason }}Do not try another way to do the same."
      refused: "This did not run: the user declined. {{ reason }} Do not try another way to do the same."
      nobody: >-
        This did not run: it needs approval, and there is nobody to ask. {{ reason }} Do not try another way to do the
        same. Carry on without it, and say so in your answer.
      read_only: "This did not run: nothing may leave the sandbox while it is read-only."
      too_deep: "This did not run: it is nested too deeply to be checked. Split it up."
      apart: "[Approved for this call only. It ran in a separate shell, which shares no state with your usual one.]"
      hint: >-
        [If the sandbox blocked this and the task needs it, send the command again with the first line
        "{{ marker }}: your reason". The user will be asked.]
