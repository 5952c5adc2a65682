"""From a request to all that a search needs, with each mistake found before Ray starts."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from search.config.auto_space import space_text, with_auto_space
from search.config.request import Request, Start
from search.config.space_checks import check_scales, check_space, erasure_warning, usable_sizes
from spaces.candidate import NO_BACKBONE
from spaces.catalog.backbones import backbone_row
from spaces.catalog.metrics import METRICS
from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.settings import Settings
from spaces.space import Space
from trainables.data.cache.build import Cache
from trainables.data.dataset import Dataset, load_dataset
from trainables.data.profile import DataProfile
from trainables.training.task import make_task, thin_width_of
from trainables.training.work import Fold, Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunConfig:
    """A request with its data read, and its space and objectives settled."""

    settings: Settings
    data: DataOptions
    out: Path
    space: Space
    reasons: tuple[str, ...]
    cache: Cache
    task: Task
    objectives: tuple[str, ...]
    start: Start | None = None
    unavailable: frozenset[str] = frozenset()  # Backbones whose pretrained weights are lacking.
    pretrained: dict[str, Path] = field(default_factory=dict)  # The files of the others.

    @property
    def dataset(self) -> Dataset:
        return self.cache.dataset

    @property
    def directions(self) -> dict[str, str]:
        metrics = self.task.metrics
        return {name: "max" if METRICS[name].higher_is_better else "min" for name in metrics}

    @property
    def holds_out(self) -> bool:
        """Whether the photos that score the trials are kept out of their training."""
        return not (self.start and self.start.all_data)

    @property
    def value_names(self) -> tuple[str, ...]:
        """The objectives, as a trial's values are shown."""
        marked = (f"training_{name}" if name in METRICS else name for name in self.objectives)
        return self.objectives if self.holds_out else tuple(marked)

    @property
    def maximize(self) -> list[bool]:
        return [self.directions.get(name) == "max" for name in self.objectives]


def prepare(request: Request) -> RunConfig:
    if request.space:
        check_space(request.space, request.settings.least_workers)
    start = request.start
    dataset = start.dataset(request.data) if start else load_dataset(request.data, request.earlier)
    for note in dataset.notes:
        logger.info(note)
    profile = DataProfile(dataset.samples, dataset.reading, request.eval_size)
    thin, notes = (request.thin, []) if request.thin else thin_width_of(profile, request.settings)
    for note in notes:
        logger.info(note)
    if request.space is None:
        request = with_auto_space(request, profile)
        logger.info(space_text(request))
    space = request.space
    assert space is not None
    check_scales(space, profile)
    if not request.reasons and (warning := erasure_warning(space, profile, thin)):
        logger.info(f"Warning: {warning}")
    cache = Cache(dataset, request.eval_size)
    sizes = usable_sizes(space)
    cache.check_room(sizes)
    # Squares are small, and one decoding serves them all. A scale waits for its first trial.
    cache.build(size for size in sizes if isinstance(size, int) and not request.reasons)
    task, objectives = make_task(cache, profile, request.settings, thin)
    if start and start.all_data:
        (fold,) = task.folds
        task = replace(task, folds=(Fold(np.union1d(fold.train, fold.val), fold.val),))
    everything = np.arange(len(dataset.pairs))
    if request.rewards_empty and len(task.arrays.with_foreground(everything)) < len(everything):
        task = replace(task, rewards_empty=True)
        logger.info(
            "Warning: this run began with a score of 1 for finding nothing on an empty mask, and "
            "keeps it so that its trials compare. A search in another --out leaves those out."
        )
    return RunConfig(
        request.settings,
        request.data,
        request.out,
        space,
        request.reasons,
        cache,
        task,
        objectives,
        start,
    )


def fetch_pretrained(config: RunConfig) -> RunConfig:
    """Download and check every backbone's weights, so that no trial fails for want of them.

    A derived space goes on without those that cannot be had. In the user's own, they are an error.
    """
    space = config.space
    usable = (space.complete(chosen) for chosen in space.shapes() if not space.why_not(chosen))
    names = list(dict.fromkeys(params["backbone"] for params in usable if params.get("pretrained")))
    if not names or config.start:
        return config
    from trainables.models.backbones.weights import WAY_OUT, weights_file
    from trainables.models.network import fetch_weights

    logger.info(f"Checking the pretrained weights of {', '.join(names)}.")
    unavailable, files = set(), {}
    for name in names:
        try:
            fetch_weights(name)
            if name != NO_BACKBONE and not backbone_row(name).factory:
                files[name] = weights_file(backbone_row(name))
        except UserError as error:
            if not config.reasons:
                raise
            logger.info(
                f"{str(error).removesuffix(WAY_OUT).strip()} The search goes on without it."
            )
            unavailable.add(name)
    return replace(config, unavailable=frozenset(unavailable), pretrained=files)
