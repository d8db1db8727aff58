"""The built-in config, which Hydra finds as `pkg://dshconf.conf`."""
