"""The `segfront` command: one module per subcommand."""
