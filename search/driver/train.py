"""Training one model of a run on, into a run folder of its own."""

import sys
from functools import partial
from os import PathLike
from typing import Any

from search.config.start import training_request
from search.driver.session import carry_out
from search.driver.view import ProgressView
from search.results.folder import Run, load_run


def train(
    run: Run | str | PathLike[str],
    *,
    time: str | float | None = None,
    out: str | PathLike[str] | None = None,
    trial: int | None = None,
    all_data: bool = False,
    data: str | PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Train the model of `trial`, or of `run.pick()`, on from its weights, and return the new run.

    Every flag of `segfront train` is a keyword of the same name.
    """
    run = run if isinstance(run, Run) else load_run(run)
    options |= {"time": time, "out": out, "data": data}
    request = partial(training_request, run, trial, all_data, options)
    return carry_out(request, ProgressView(sys.stderr, quiet))
