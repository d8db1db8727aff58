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
      terminal: {command: command, like: bash, fixed: true} # each line that it enters
      editor: {path: path, dry_run: true}
      mcp__*: {command: command, path: path paths file_path source destination, url: url, confined: false}
    programs:
      shells: [bash, sh, dash, zsh, ksh, su]
      prefixes: {
        env: 0, sudo: 0, doas: 0, xargs: 0, timeout: 1, time: 0, nice: 0, nohup: 0, setsid: 0, stdbuf: 0, command: 0,
        builtin: 0, exec: 0, watch: 0, flock: 1, busybox: 0,
      }
      textual: [echo, printf, export, basename, dirname, test, "["]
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
    repository: # from a subfolder, these ask for the rest of the repository if their test finds that they need it
      switch:
        command: git checkout|switch|merge|rebase|reset|restore
        when: >-
          cd "$WORKSPACE"; shift; [ $# = 0 ] && set -- '@{upstream}';
          for name; do [ "$name" = - ] && name='@{-1}'; [ "$name" = '?' ] && exit;
          for rev in "$name" "origin/$name"; do git rev-parse -q --verify "$rev^{commit}" >/dev/null &&
          { git diff --quiet HEAD "$rev" -- :/ ':!.' && break || exit 0; }; done; done; false
      pick:
        command: git cherry-pick|revert
        when: cd "$WORKSPACE"; shift; [ -n "$(git log --no-walk --format=%h "$@" -- :/ ':!.' 2>&1)" ]
      discard: {command: git reset --hard, when: "cd \"$WORKSPACE\"; ! git diff --quiet HEAD -- :/ ':!.'"}
      stash:
        command: git stash
        when: >-
          cd "$WORKSPACE"; case $2 in list|show|drop|clear) false ;;
          pop|apply) [[ $3 == stash* ]] || set -- - - stash; [ -n "$(git diff --name-only "$3^" "$3" -- :/ ':!.')" ] ;;
          *) ! git diff --quiet HEAD -- :/ ':!.' ;; esac
      pull: {command: git pull|bisect|am|submodule|sparse-checkout, when: '[ "$2" != status ]'}
      npm:
        command: npm|pnpm|yarn|bun install|i|ci|add|remove|uninstall|update|dedupe
        when: '[ -e "$TOP/pnpm-workspace.yaml" ] || { root=$(npm prefix) && [[ $root/ != "$WORKSPACE"/* ]]; }'
      cargo:
        command: cargo add|remove|update|run|build|test|check|clippy
        when: root=$(cargo locate-project --workspace --message-format plain) && [[ $root != "$WORKSPACE"/* ]]
      uv:
        command: uv sync|add|remove|lock|run
        when: until [ -e uv.lock ]; do [[ $PWD == "$TOP"/* ]] && cd .. || exit; done; [[ $PWD/ != "$WORKSPACE"/* ]]
    marker: "# outside-sandbox"
    blocked: [Read-only file system, Permission denied, Operation not permitted, could not write config file, docker.sock]
    offline: [Network is unreachable, Could not resolve, name resolution, Failed to connect, Connection refused]
    notes:
      ask: "It matches the ask rule ({{ rule }})."
      write: The sandbox keeps this path read-only.
      write_in: >-
        It writes outside the sandbox. For this command, all of {{ folders | join(' and ') }} could be read and changed.
        Keys stay hidden.
      read: "It reads {{ folders | join(' and ') }}, which the sandbox hides with the rest of your home folder."
      repository: >-
        The workspace is a subfolder, and this needs to write outside it: {{ action }}. From now on, all of the repository
        would be writable and covered by checkpoints. "Always" also holds for later sessions.
      no_repository: "This did not run: it needs to write to the rest of {{ top }}, which is not possible: {{ problem }}"
      moved: >-
        [The sandbox changed, so this ran in a new shell. It has the old one's directory, functions and exported variables,
        but cannot see its background processes.]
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
  git:
    _target_: dshconf.plugins.git.guard.GitGuard
    after_kill: true # finish the check if the harness is killed
    harmless: [ # the config keys, in lower case, that a call may set without approval
      core.repositoryformatversion, core.filemode, core.bare, core.logallrefupdates, core.ignorecase, core.symlinks,
      core.precomposeunicode, core.autocrlf, core.safecrlf, core.eol, core.whitespace, core.quotepath, core.abbrev,
      core.sparsecheckout, core.sparsecheckoutcone, core.excludesfile, core.untrackedcache, core.longpaths,
      core.commentchar, core.sharedrepository, extensions.worktreeconfig, extensions.objectformat, extensions.refstorage,
      extensions.partialclone, extensions.relativeworktrees, index.*, feature.*, user.*, author.*, committer.*, color.*,
      advice.*, i18n.*, column.*, status.*, log.date, log.decorate, log.follow, init.defaultbranch, safe.directory,
      branch.*.remote, branch.*.pushremote, branch.*.merge, branch.*.rebase, branch.*.description, branch.*.vscode-*-base,
      branch.*.gh-merge-base, branch.*.github-pr-*-branch, branch.autosetupmerge, branch.autosetuprebase, branch.sort,
      remote.*.url, remote.*.pushurl, remote.*.fetch, remote.*.push, remote.*.tagopt, remote.*.prune, remote.*.mirror,
      remote.*.promisor, remote.*.partialclonefilter, remote.*.followremotehead, remote.*.gh-resolved, remote.pushdefault,
      submodule.*.url, submodule.*.active, submodule.*.branch, submodule.*.ignore, submodule.active, submodule.recurse,
      push.default, push.autosetupremote, push.followtags, pull.rebase, pull.ff, fetch.prune, fetch.prunetags, merge.ff,
      merge.conflictstyle, rebase.autostash, rebase.autosquash, rebase.updaterefs, rerere.*, diff.algorithm, diff.renames,
      diff.colormoved, commit.gpgsign, commit.verbose, tag.gpgsign, tag.sort, blame.ignorerevsfile, gc.auto,
      gc.autodetach, maintenance.auto, receive.denycurrentbranch, receive.denynonfastforwards, http.postbuffer,
      lfs.repositoryformatversion, lfs.*.access, lfs.*.locksverify,
    ]
    notes:
      reason: Your own git could then run a program, outside the sandbox. The change is undone unless you approve it.
      undone: >-
        [Changes to {{ paths | join(', ') }} that could make the user's own git run a program were undone, since
        {{ 'the user declined them' if asked else 'nobody approved them' }}. Do not try another way to do the same. For
        one command, git -c KEY=VALUE works.]
      again: "[The user approved your changes to {{ paths | join(', ') }}, but a file had changed meanwhile. Make them again.]"
