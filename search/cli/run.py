"""`segfront run`: the search."""

from pathlib import Path
from typing import Any

import click

from search.cli.data_options import Command, data_options
from search.cli.front import print_front
from search.cli.output import format_option, say
from search.cli.plugin_option import plugin_option

PATH = click.Path(path_type=Path)


def option(name: str, metavar: str, help_text: str, **more: Any) -> Any:
    """The settings check the values, so that Python callers get the same messages."""
    unset: dict[str, Any] = {} if more.get("required") else {"default": None}
    return click.option(name, metavar=metavar, help=help_text, **more, **unset)


def machine_options(command: Command) -> Command:
    """Where the work is done and kept. `train` has these too."""
    options = (
        option(
            "--keep-models",
            "auto|front|all",
            "Whose weights stay. auto: the front's, and 2 GB of others.  [default: auto]",
        ),
        option(
            "--backup",
            "s3://BUCKET",
            "Keep a copy of the run folder there, and resume from it. `none` for no copy.  "
            "[default: $SEGFRONT_BACKUP]",
        ),
        option(
            "--address", "auto|HOST:PORT", "A running Ray cluster.  [default: a private local Ray]"
        ),
        option(
            "--gpus-per-trial",
            "auto|N",
            "0, a share such as 0.5, or a whole number.  [default: auto]",
        ),
        option("--workers-per-trial", "N", "Processes that train one trial together."),
        option("--cpus-per-worker", "N", "Threads of each training process."),
        option("--save-every", "3m", "The most work that a lost worker may cost.  [default: 3m]"),
    )
    for own in reversed(options):
        command = own(command)
    return command


@click.command("run")
@option("--data", "DIR", "Photos and masks, or a CSV of them.  [default: demo trees]", type=PATH)
@option(
    "--space",
    "PRESET|FILE",
    "auto (derived from the data and the hardware), demo, small, full, branch-paper, crown-paper "
    "or a YAML file.  [default: auto]",
)
@option(
    "--objective", "NAME[,NAME..]", "Metrics and costs.  [default: pareto = iou,ts_iou,cpr,gflops]"
)
@option(
    "--trials", "N", "Candidates to try, over all starts.  [default: the space's, without --time]"
)
@option("--time", "90m", "Time for the search, over all starts.")
@option("--max-gflops", "X", "Train nothing that costs more.")
@option("--max-latency-ms", "X", "Train nothing that is slower on one thread of this CPU.")
@option(
    "--out", "DIR", "The run folder; using it again resumes.  [default: runs/<data>]", type=PATH
)
@option("--seed", "N", "For the split, the sampler and training.  [default: 0]")
@data_options
@option("--sampler", "NAME", "pareto, grid, tpe, nsga2, gp or random.  [default: pareto]")
@option(
    "--halving/--no-halving", "", "Stop weak trials early.  [default: on, but for grids and folds]"
)
@option("--prior/--no-prior", "", "Start from the branch paper's ranking.  [default: on]")
@option("--warm-start", "RUN", "Start from an earlier run's results instead.", type=PATH)
@option("--folds", "K", "Cross-validate each trial over K folds.")
@option("--eval-size", "N|native|trial", "The longer side of the scored grid.  [default: native]")
@option("--thin-width", "N|auto", "Widest structure that ts_iou counts as thin.  [default: auto]")
@option("--threshold", "P|auto", "auto: each model's best on validation.  [default: auto]")
@option("--metrics", "NAME[,NAME..]", "Metrics to report besides the standard ten.")
@machine_options
@plugin_option
@format_option
def command(output_format: str, **options: Any) -> None:
    """Search for the best models at each FLOPs budget.

    The same command on the same folder resumes the run; a larger --trials or --time extends it.
    """
    from search.driver.session import run

    result = run(**options)
    say("")
    print_front(result, output_format)
    say(
        f"\nThe run is in {result.path}: pareto.parquet, trials.parquet, models/ and report.html."
        "\n`segfront pick` chooses a model from it, and `segfront export` writes it as ONNX."
    )
