"""The subcommands `compile` and `submit`."""
