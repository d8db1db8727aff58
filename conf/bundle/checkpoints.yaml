# @package _global_
# Snapshots of the workspace after each step. Try: dshconf rewind last@0
plugins:
  checkpoints:
    _target_: dshconf.plugins.checkpoints.plugin.Checkpoints
    store: null # a path in the world; default: $DSHCONF_HOME/checkpoints, or on another host a folder in its ~/.dshconf
    python: null # the interpreter in the world
    fork_files: true # a fork into a new or empty workspace gets the files of its step
    timeout: 120
    limits:
      files: 200000
      megabytes: 1000 # of new content in one snapshot
      file_megabytes: 50 # a larger file is backed up, as ignored files and .git are
      backup_megabytes: 1000 # of backups copied in one snapshot; the files that do not fit are hard-linked
      backup_files: 50000 # an ignored folder with more is left out
      store_megabytes: 5000 # past it, the oldest contents are dropped
    rebuildable: [] # names or *.endings that need no backup when ignored, besides node_modules, .venv, build and the like
    notes:
      rewound: >-
        The user put the workspace's files that are listed here back as they were
        {{ {'turn': 'before the previous turn', 'undo': 'before the last rewind', '0': 'before your first reply'}.get(to, 'after your reply number ' ~ to) }}.
        Read them again before you rely on them:
        {{ paths[:30] | join(', ') }}{{ ' and %d more' % (paths | length - 30) if paths[30:] else '' }}
      forked: >-
        The workspace is now {{ workspace }}, a copy of the earlier one without
        {{ 'installed dependencies and build output' if backups else 'its ignored files and git history' }}.
        Work only in the copy{{ '' if git else ', which is no git repository' }}.
      refused: >-
        This did not run: it could destroy {{ paths | join(', ') }}, of which there is no backup, and the user did not
        approve. Do not try another way to do the same.
