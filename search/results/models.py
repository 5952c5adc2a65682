"""A run's saved model, ready to predict."""

import os
import warnings
from typing import TYPE_CHECKING

from search.results.folder import Run, load_run

if TYPE_CHECKING:
    from trainables.inference.predictor import Predictor


def load_model(run: Run | str | os.PathLike[str], trial: int | None = None) -> "Predictor":
    """The model of `trial`, or of `run.pick()`. Needs neither the data nor a network."""
    run = run if isinstance(run, Run) else load_run(run)
    if trial is None:
        pick = run.pick()
        if pick.note:
            warnings.warn(f"Loading trial {pick.trial_id}. {pick.note}", stacklevel=2)
        trial = pick.trial_id
    path = run.model_path(trial)

    # After the checks, because torch is slow to load.
    from trainables.inference.predictor import Predictor

    return Predictor.load(path)
