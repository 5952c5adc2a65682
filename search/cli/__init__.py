"""The `segfront` command, a module for each subcommand. Imports anything, but late."""
