# What the built-in worlds share.
keep_background: false
sandboxes: # the first that works here is used; ~world.sandboxes.bubblewrap skips one
  bubblewrap: {_target_: dshconf.world.sandbox.bubblewrap.Bubblewrap}
  landlock: {_target_: dshconf.world.sandbox.landlock.Landlock}
  seatbelt: {_target_: dshconf.world.sandbox.seatbelt.Seatbelt}
env: # nobody is at the keyboard
  TERM: dumb
  NO_COLOR: "1"
  PAGER: cat
  GIT_PAGER: cat
  MANPAGER: cat
  EDITOR: "false"
  VISUAL: "false"
  GIT_EDITOR: "true"
  GIT_TERMINAL_PROMPT: "0"
  PIP_NO_INPUT: "1"
  PIP_PROGRESS_BAR: "off"
  DEBIAN_FRONTEND: noninteractive
  PYTHONUNBUFFERED: "1" # into a pipe, Python would hold its output back
sandbox_env:
  UV_LINK_MODE: copy # a hard link cannot cross from the cache's mount to the workspace's
  npm_config_update_notifier: "false" # each new cache would repeat the notice
read_only_env: # set in a read-only workspace, as in plan mode, unless you set them. $TMPDIR is the temp folder
  PYTEST_ADDOPTS: -o cache_dir=$TMPDIR/pytest-cache
  COVERAGE_FILE: $TMPDIR/coverage
  HYPOTHESIS_STORAGE_DIRECTORY: $TMPDIR/hypothesis
  MYPY_CACHE_DIR: $TMPDIR/mypy-cache
  RUFF_CACHE_DIR: $TMPDIR/ruff-cache
  TOX_WORK_DIR: $TMPDIR/tox
  CARGO_TARGET_DIR: $TMPDIR/cargo-target
  UV_NO_SYNC: "1"
cache: null
caches: # in a sandbox, each names this folder of the workspace's private cache
  XDG_CACHE_HOME: xdg
  PIP_CACHE_DIR: pip
  UV_CACHE_DIR: uv
  npm_config_cache: npm
  YARN_CACHE_FOLDER: yarn
  CARGO_HOME: cargo
  GOCACHE: go-build
  GOMODCACHE: go-mod
  GOPATH: go
  GRADLE_USER_HOME: gradle
  CCACHE_DIR: ccache
