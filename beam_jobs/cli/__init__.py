"""The `shardwright` command: its subcommands, flags and console output."""
