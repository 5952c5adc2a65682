"""A data set made ready for `train_rung`, without a search around it."""

from collections.abc import Iterable
from pathlib import Path

from spaces.candidate import Size
from spaces.data_options import DataOptions
from spaces.settings import Settings
from trainables.data.cache.build import Cache
from trainables.data.dataset import load_dataset
from trainables.data.profile import DataProfile
from trainables.training.task import make_task, thin_width_of
from trainables.training.work import Task


def task_of(
    data: Path, sizes: Iterable[Size], data_options: dict | None = None, **options: object
) -> Task:
    """`options` are the run's settings. The truth keeps its own size."""
    dataset = load_dataset(DataOptions(data, **data_options or {}))
    settings = Settings(**options)
    profile = DataProfile(dataset.samples, dataset.reading, None)
    cache = Cache(dataset, None).build(sizes)
    return make_task(cache, profile, settings, thin_width_of(profile, settings)[0])[0]
