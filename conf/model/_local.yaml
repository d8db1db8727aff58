# What the options for a server on your own machine share.
default_window: 32768
stall: 1200 # a CPU can take this long to read a prompt, and a call may arrive only once it is whole
alternate_roles: true # some chat templates demand it, and the name does not tell which
catalogue: null
