# How a trial is set apart from its user and from other trials. A key that the config lacks is skipped.
isolation:
  _target_: dshconf.experiments.sweep.isolation.Isolation
  from_home_patch: [model]
  guards: [ # from the home patch, and from the trusted settings of the workspace's project
    plugins.rules.deny, plugins.rules.ask, plugins.secrets.files,
    permissions.hidden, permissions.drop_env, permissions.network,
  ]
  impersonal: # unless hermetic=false, or the command line sets the key
    plugins.instructions.user: false
    plugins.instructions.parents: false
    plugins.skills.user: false
    plugins.skills.parents: false
    plugins.custom_commands.user: false
    plugins.custom_commands.parents: false
  fixed:
    world.keep_background: false
    plugins.git.after_kill: false # a killed trial's copy is thrown away
  no_checkpoints: # unless checkpoints=true; null removes a row
    plugins.checkpoints: null
  for_images: # tasks whose starting files are in an image
    plugins.git: null # a hook may be the task, and the repository is nobody's
    plugins.workspace: null
  for_harbor: # tasks in Harbor's format
    plugins.secrets: null # finding a password may be the task
  private: [world.cache] # each names a new, empty folder
  # Those that lead into the original move to the copy.
  paths: [permissions.writable, permissions.readable, plugins.rules.deny, plugins.rules.ask]
  # Landlock has no private /tmp, but makes a /tmp that holds a hidden path read-only. $TMPDIR stays writable.
  hidden: [/tmp/.dshconf-trial]
  notes:
    forked: "[The workspace's files are back as they were at the start, so your changes to them are gone.]"
