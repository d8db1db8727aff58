"""The `dshconf` command, and its subcommands that run once and exit."""
