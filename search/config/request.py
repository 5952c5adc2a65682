"""The options of a search, checked as far as they can be without the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path
from typing import Any

from search.config.space_checks import usable_sizes
from search.execution.hardware import find_hardware
from spaces.auto import Hardware
from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.names import find, lookup
from spaces.settings import Settings, overridden, read_settings
from spaces.space import Space
from spaces.space_file import AUTO, load_space
from trainables.data.dataset import Dataset
from trainables.data.earlier_run import EarlierRun

DATA_OPTIONS = tuple(field.name for field in fields(DataOptions))
EARLIER_PHOTOS = "earlier_photos"  # In the metadata of split.parquet: `Start.seen`, as JSON.
# A space file may be shared, so it decides nothing about files or machines.
SPACE_OPTIONS = (
    "objective", "sampler", "halving", "trials", "time", "max_gflops", "max_latency_ms", "folds",
    "eval_size", "thin_width", "metrics", "threshold", "split", "prefer_stratify_by",
)  # fmt: skip


@dataclass(frozen=True)
class Start:
    """The trained model that `segfront train` goes on from."""

    run: Path
    trial_id: int
    weights: Path
    digest: str
    steps: int  # That it has had on this data, if that is known.
    all_data: bool  # The validation photos train too, so no score on them is held out.
    seen: frozenset[str]  # Digests of the photos that it has trained on.
    dataset: Callable[[DataOptions], Dataset]


@dataclass(frozen=True)
class Request:
    """What was asked for, and what a resumed run has already settled."""

    settings: Settings
    data: DataOptions
    space: Space | None  # None: to be derived from the data.
    names_space: bool
    hardware: Callable[[], Hardware]  # Finding out may take a connection.
    reasons: tuple[str, ...] = ()  # For each choice of a derived space.
    thin: tuple[int, bool] | None = None  # The thin width, and whether enough is that thin.
    rewards_empty: bool = False  # A run keeps the scoring of empty masks that it began with.
    earlier: EarlierRun | None = None  # The data of a run that version 0.1 began.
    start: Start | None = None

    @property
    def out(self) -> Path:
        source = self.data.data or self.data.images
        name = source.resolve().stem if source else "demo"
        return (self.settings.out or Path("runs") / name).expanduser().absolute()

    @property
    def eval_size(self) -> int | None:
        """The longer side of the grid on which thinness is measured; None for the masks' own."""
        if self.settings.eval_size == "trial" and self.space:
            sizes = usable_sizes(self.space)
            return int(max(sizes)) if all(isinstance(size, int) for size in sizes) else None
        return self.settings.eval_size if isinstance(self.settings.eval_size, int) else None


def read_request(options: Mapping[str, Any]) -> Request:
    """Options that are None count as not given. The space's own options fill the gaps."""
    known = [*Settings.model_fields, *DATA_OPTIONS, "space"]
    given = {
        lookup("option", key, known): value for key, value in options.items() if value is not None
    }
    hardware = cache(partial(find_hardware, given.get("address"), given.get("gpus_per_trial")))
    is_demo = not {"data", "images", "masks"} & set(given)
    source, space = given.pop("space", None), None
    if source and not find(str(source), [AUTO]):
        space = load_space(
            source, lambda: "demo" if is_demo else "full" if hardware().gpus else "small"
        )
    defaults = {
        lookup("option of a space", key, SPACE_OPTIONS): value
        for key, value in (space.options if space else {}).items()
    }
    merged = overridden(defaults, given)
    settings = read_settings({key: merged[key] for key in merged if key in Settings.model_fields})
    data = {key: merged[key] for key in merged if key in DATA_OPTIONS}
    data["seed"] = settings.seed
    if space and settings.sampler == "grid":
        space.grid()
    elif space and not (settings.trials or settings.time or space.is_finite):
        endless = "an `increment`" if space.is_open_ended else "ranges"
        raise UserError(f"This space has {endless}, so the search needs --trials or --time to end.")
    if space and space.is_open_ended and settings.folds:
        raise UserError(
            "--folds trains every fold from the start, so the space needs `steps` or `epochs` in "
            "place of `increment`."
        )
    return Request(settings, DataOptions(**data), space, bool(source), hardware)
