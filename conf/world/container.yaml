# Files and processes in a container. Try: dshconf world=container world.image=python:3.13
defaults: [_shared, _self_]
_target_: dshconf.world.remote.container.Container
image: null # start a container with the workspace mounted, and remove it afterwards
container: null # or use this running one
folder: null # the workspace's path in the container; default: the path in `workspace`
user: null # default: the image's
engines: [podman, docker] # the first that is installed is used
engine_options: [] # before the subcommand
run_options: [--security-opt=label=disable] # SELinux would deny the mounted workspace
timeout: 60
