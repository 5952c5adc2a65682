"""`segfront train`: more training for one model."""

from pathlib import Path
from typing import Any

import click

from search.cli.data_options import data_options
from search.cli.output import format_option, print_rows, say
from search.cli.plugin_option import plugin_option
from search.cli.run import PATH, machine_options, option


@click.command("train")
@click.argument("run", type=PATH)
@click.option("--trial", type=int, metavar="ID", help="The model.  [default: segfront pick's]")
@option("--time", "30m", "Time for the training, over all starts.", required=True)
@option("--trials", "N", "End after this many trials, if that comes first.")
@option("--out", "DIR", "The new run folder; using it again resumes.", type=PATH, required=True)
@click.option("--all-data", is_flag=True, help="Train on the validation photos too.")
@option("--data", "DIR", "Other photos and masks to fine-tune on.  [default: the run's]", type=PATH)
@data_options
@machine_options
@plugin_option
@format_option
def command(run: Path, output_format: str, **options: Any) -> None:
    """Train a model of RUN on, from its weights. RUN is not changed.

    The new run's trial 0 is the model as it was, and each further trial has trained for longer.
    """
    from search.driver.train import train

    result = train(run, **options)
    metrics = [goal.name for goal in result.objectives() if not goal.is_cost]
    columns = ["trial_id", "parent", "steps", *(f"val_{name}" for name in metrics)]
    say("")
    print_rows(result.trials.to_pylist(), output_format, [*columns, f"test_{metrics[0]}"])
    say(f"\n`segfront pick {result.path}` chooses trial {result.pick().trial_id}.")
