"""One module per group of subcommands. Each adds its parsers to the `mien` command."""
