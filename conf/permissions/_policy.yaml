# What the presets share. $DSHCONF_HOME is always hidden.
_target_: dshconf.permissions.policy.Policy
mode: ???
network: true
writable: []
readable: []
hide_home: true # but for the workspace, its repository, the programs on PATH and the paths here; other reads ask
home_readable: [
  # toolchains
  ~/.pyenv, ~/.nvm, ~/.rustup, ~/.cargo/bin, ~/.cargo/env, ~/.local/lib, ~/.local/share/uv/python,
  ~/.local/share/uv/tools, ~/.local/share/pipx, ~/.local/pipx, ~/.local/share/virtualenvs, ~/.virtualenvs,
  ~/.local/share/pypoetry, ~/.cache/pypoetry/virtualenvs, ~/miniconda3, ~/anaconda3, ~/miniforge3, ~/mambaforge,
  ~/micromamba, ~/.conda/envs, ~/.local/share/mamba, ~/.pixi/envs, ~/.rye/py, ~/.asdf, ~/.local/share/mise, ~/.volta,
  ~/.local/share/fnm, ~/.fnm, ~/.local/share/pnpm, ~/.bun, ~/.deno/bin, ~/.rbenv, ~/.rvm, ~/.gem/ruby,
  ~/.local/share/gem/ruby, ~/.sdkman/candidates, ~/.m2/repository, ~/.dotnet, ~/.nuget/packages, ~/.ghcup, ~/.opam,
  ~/.elan, ~/.julia/juliaup, ~/sdk, ~/Library/Python, ~/.cache/ms-playwright,
  $VIRTUAL_ENV, $CONDA_PREFIX, $PYTHONPATH, $PYENV_ROOT, $NVM_DIR, $RUSTUP_HOME, $GOROOT, $JAVA_HOME, $ANDROID_HOME,
  $NODE_PATH, $LD_LIBRARY_PATH, $SSL_CERT_FILE, $REQUESTS_CA_BUNDLE, $CURL_CA_BUNDLE, $NODE_EXTRA_CA_CERTS,
  # settings; git's come with the files that they name
  ~/.gitconfig, ~/.config/git/config, ~/.config/git/ignore, ~/.config/git/attributes, $GIT_CONFIG_GLOBAL,
  ~/.config/pip, ~/.pip/pip.conf, $PIP_CONFIG_FILE, ~/.config/uv/uv.toml, ~/.condarc, ~/.cargo/config.toml,
  ~/.config/go/env, ~/.config/mise, ~/.config/ruff, ~/.tool-versions, ~/.python-version, ~/.nvmrc, ~/.editorconfig,
  $PIP_CONSTRAINT, $UV_CONSTRAINT, $UV_CONFIG_FILE, ~/.agents/skills,
]
hidden: [ # these stay out of reach also where you approve a read around them
  ~/.ssh, ~/.gnupg, ~/.aws, ~/.azure, ~/.kube, ~/.docker, ~/.config/gcloud, ~/.config/gh, ~/.password-store,
  ~/.netrc, ~/.git-credentials, ~/.config/git/credentials, ~/.npmrc, ~/.pypirc, ~/.pgpass, ~/.cargo/credentials.toml,
  ~/.cache/huggingface/token, ~/.local/share/keyrings, ~/Library/Keychains, ~/.mozilla, ~/.config/google-chrome,
  ~/.config/chromium, ~/.dshconf, ~/.dsh, ~/.claude, ~/.claude.json, ~/.codex, /etc/shadow,
  ~/.config/BraveSoftware, ~/.config/microsoft-edge, ~/.config/vivaldi, ~/.config/mozilla, ~/snap/firefox,
  ~/snap/chromium, ~/.var/app, ~/Library/Containers/com.apple.Safari, ~/Library/Application Support/Google/Chrome,
  ~/Library/Application Support/Firefox, ~/Library/Application Support/BraveSoftware,
  ~/Library/Application Support/Microsoft Edge, ~/Library/Safari,
  # where people export their keys
  ~/.bashrc, ~/.bash_profile, ~/.profile, ~/.zshrc, ~/.zshenv, ~/.zprofile, ~/.config/fish, ~/.bash_history,
  ~/.zsh_history, ~/.local/share/fish,
]
allow_env: [GIT_CONFIG_KEY_*, TOKENIZERS_PARALLELISM]
drop_env: [SSH_AUTH_SOCK, DBUS_SESSION_BUS_ADDRESS, TMUX, BASH_ENV, OTEL_EXPORTER_OTLP_*HEADERS]
