# The default launcher of a sweep: trials run on this machine, in as many processes as processes= says.
_target_: hydra_plugins.dshconf_launcher.TrialLauncher
