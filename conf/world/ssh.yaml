# Files and processes on another host. Try: dshconf world=ssh world.host=devbox world.folder=src/app
defaults: [_shared, _self_]
_target_: dshconf.world.remote.ssh.Ssh
host: null # as ssh takes it: a name from ~/.ssh/config, or user@host
folder: null # the workspace there, absolute or from the remote home; default: the path in `workspace`
port: null
config: null # a file to use in place of the usual ssh config
timeout: 60
options: # for ssh -o; a silent link counts as lost after interval x count seconds
  ConnectTimeout: 15
  ServerAliveInterval: 5
  ServerAliveCountMax: 3
