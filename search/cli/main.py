"""The command group, and the mapping from errors to exit codes."""

import importlib
from typing import Any

import click

from search.cli.output import say
from search.terminal import logging_to
from spaces.errors import SegfrontError, UserError

# Each is a module of this package with a click command named `command`. Their top-level
# imports stay light, because `--help` loads them all.
COMMANDS = (
    "check", "run", "train", "status", "front", "pick", "query", "report", "table", "baseline",
    "predict", "score", "measure", "export", "flops", "models", "label",
)  # fmt: skip


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"search.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with logging_to(say):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough.
        except (SegfrontError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            mistakes = UserError | FileNotFoundError | PermissionError | NotADirectoryError
            ctx.exit(2 if isinstance(error, mistakes) else 1)
        except KeyboardInterrupt as interrupt:
            click.echo(str(interrupt) or "Interrupted.", err=True)
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="segfront")
def main() -> None:
    """Find the best thin-structure segmentation model for each FLOPs budget."""
