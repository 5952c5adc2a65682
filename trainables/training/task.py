"""From a checked data set and the run's settings to what every trial shares."""

import numpy as np

from spaces.catalog.metrics import METRICS
from spaces.errors import UserError
from spaces.settings import Settings
from trainables.data.cache.build import Cache
from trainables.data.dataset import Dataset
from trainables.data.profile import DataProfile
from trainables.data.splits.assignment import assign_folds
from trainables.metrics.scoring import Truth, score
from trainables.training.work import Fold, Task


def make_task(
    cache: Cache, profile: DataProfile, settings: Settings, thin: tuple[int, bool]
) -> tuple[Task, tuple[str, ...]]:
    """The task and the objectives. `thin` is the thin width, and whether enough is that thin."""
    dataset, arrays, (width, thin_enough) = cache.dataset, cache.build().arrays, thin
    objectives = settings.objectives(thin_enough)
    optimised = [name for name in objectives if name in METRICS]
    task = Task(
        arrays,
        folds=_folds(dataset, settings),
        test=dataset.indices("test"),
        metrics=settings.reported_metrics,
        rung_metrics=tuple(
            name for name in settings.reported_metrics if METRICS[name].cheap or name in optimised
        ),
        photo_shape=profile.photo_shape,
        thin_width=width,
        own_grid=settings.eval_size == "trial",
        seed=settings.seed,
        foreground_share=profile.foreground_share,
        has_up=profile.has_up,
        threshold=None if settings.threshold == "auto" else settings.threshold,
    )
    for name in optimised:
        truths = (Truth(*arrays.truth(index), width) for index in task.folds[0].val)
        if all(score(truth, truth.foreground, [name])[name] is None for truth in truths):
            raise UserError(
                f"{name} is defined for none of the validation masks, so it cannot be an "
                "objective. Choose others with --objective, or another split with --seed."
            )
    return task, objectives


def thin_width_of(profile: DataProfile, settings: Settings) -> tuple[tuple[int, bool], list[str]]:
    """The thin width, whether enough is that thin for `ts_iou` to be an objective, and notes."""
    if settings.thin_width != "auto":
        return (settings.thin_width, True), []
    width, thin_enough = profile.thin_width()
    return (width, thin_enough), [
        f"Thin width: {width} pixels, at which {profile.thin_share(width):.0%} of the foreground "
        "is thin."
        if thin_enough
        else f"The foreground is mostly blobs, so ts_iou (at {width} pixels) is reported but is no "
        "part of --objective pareto."
    ]


def _folds(dataset: Dataset, settings: Settings) -> tuple[Fold, ...]:
    if not settings.folds:
        return (Fold(dataset.indices("train"), dataset.indices("val")),)
    assigned = assign_folds(dataset.pairs, settings.folds, settings.seed)
    fold_of = np.array([-1 if fold is None else fold for fold in assigned])
    return tuple(
        Fold(np.flatnonzero((fold_of >= 0) & (fold_of != fold)), np.flatnonzero(fold_of == fold))
        for fold in range(settings.folds)
    )
