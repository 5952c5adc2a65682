"""From a checked data set and the run's settings to what every trial shares."""

from collections.abc import Callable, Iterable

import numpy as np

from spaces.errors import UserError
from spaces.metrics import METRICS
from spaces.settings import Settings
from trainables.data.cache import decode
from trainables.data.dataset import Dataset
from trainables.data.split import assign_folds
from trainables.metrics.scoring import Truth, score
from trainables.metrics.thin import choose_thin_width
from trainables.training.work import Fold, Task

SAMPLE = 200  # Training masks, evenly spread, that give the thin width and the foreground's share.


def make_task(
    dataset: Dataset, resolutions: Iterable[int], settings: Settings, say: Callable[[str], None]
) -> tuple[Task, tuple[str, ...]]:
    """The task, and the objectives, which depend on whether the data has thin parts."""
    resolutions = list(resolutions)
    sizes = {"native": None, "trial": max(resolutions)}
    eval_size = (
        settings.eval_size if isinstance(settings.eval_size, int) else sizes[settings.eval_size]
    )
    arrays = decode(dataset, resolutions, eval_size, say)

    train = dataset.indices("train")
    sample = train[:: -(-len(train) // SAMPLE)]
    if settings.thin_width == "auto":
        width, thin_enough = choose_thin_width(arrays.truth(index)[0] for index in sample)
        say(
            f"Thin width: {width} pixels, the narrowest at which a tenth of the foreground is thin."
            if thin_enough
            else f"Under a tenth of the foreground is thin at any width, so ts_iou (at {width} "
            "pixels) is reported but is no part of --objective pareto."
        )
    else:
        width, thin_enough = settings.thin_width, True

    objectives = settings.objectives(thin_enough)
    judged = [name for name in objectives if name in METRICS]
    task = Task(
        arrays,
        folds=_folds(dataset, settings),
        test=dataset.indices("test"),
        metrics=settings.reported_metrics,
        rung_metrics=tuple(
            name for name in settings.reported_metrics if METRICS[name].cheap or name in judged
        ),
        thin_width=width,
        own_grid=settings.eval_size == "trial",
        seed=settings.seed,
        foreground_share=float(arrays.masks(min(resolutions))[sample, ..., 0].mean() / 255),
    )
    for name in judged:
        truths = (Truth(*arrays.truth(index), width) for index in task.folds[0].val)
        if all(score(truth, truth.foreground, [name])[name] is None for truth in truths):
            raise UserError(
                f"{name} is defined for none of the validation masks, so it cannot be an "
                "objective. Choose others with --objective, or another split with --seed."
            )
    return task, objectives


def _folds(dataset: Dataset, settings: Settings) -> tuple[Fold, ...]:
    if not settings.folds:
        return (Fold(dataset.indices("train"), dataset.indices("val")),)
    assigned = assign_folds(dataset.pairs, settings.folds, settings.seed)
    fold_of = np.array([-1 if fold is None else fold for fold in assigned])
    return tuple(
        Fold(np.flatnonzero((fold_of >= 0) & (fold_of != fold)), np.flatnonzero(fold_of == fold))
        for fold in range(settings.folds)
    )
