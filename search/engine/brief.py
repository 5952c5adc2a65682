"""From the options to all that a search needs, with each mistake found before Ray starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from spaces.backbones import backbone_row
from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.keys import architecture_of
from spaces.metrics import METRICS
from spaces.names import lookup
from spaces.settings import Settings, overridden, read_settings
from spaces.space import Space
from spaces.space_file import load_space
from trainables.data.dataset import Dataset, load_dataset
from trainables.models.flops import count
from trainables.training.task import make_task
from trainables.training.work import Task

Say = Callable[[str], None]
DATA_OPTIONS = tuple(field.name for field in fields(DataOptions))
# A space file may be shared, so it decides nothing about files or machines.
SPACE_OPTIONS = (
    "objective", "sampler", "halving", "trials", "time", "max_gflops", "folds", "eval_size",
    "thin_width", "metrics", "split", "prefer_stratify_by",
)  # fmt: skip


@dataclass(frozen=True)
class Request:
    """What was asked for."""

    settings: Settings
    data: DataOptions
    space: Space

    @property
    def out(self) -> Path:
        source = self.data.data or self.data.images
        name = source.resolve().stem if source else "demo"
        return (self.settings.out or Path("runs") / name).expanduser().absolute()


@dataclass(frozen=True)
class Brief(Request):
    """A request with its data read and its objectives settled."""

    dataset: Dataset
    task: Task
    objectives: tuple[str, ...]

    @property
    def directions(self) -> dict[str, str]:
        metrics = self.task.metrics
        return {name: "max" if METRICS[name].higher_is_better else "min" for name in metrics}

    @property
    def maximize(self) -> list[bool]:
        return [self.directions.get(name) == "max" for name in self.objectives]


def read_request(options: Mapping[str, Any], has_gpu: Callable[[], bool]) -> Request:
    """Options that are None count as not given. The space's own options fill the gaps."""
    known = [*Settings.model_fields, *DATA_OPTIONS, "space"]
    given = {
        lookup("option", key, known): value for key, value in options.items() if value is not None
    }
    is_demo = not {"data", "images", "masks"} & set(given)
    source = given.pop("space", None)
    space = load_space(source, lambda: "demo" if is_demo else "full" if has_gpu() else "small")
    defaults = {
        lookup("option of a space", key, SPACE_OPTIONS): value
        for key, value in space.options.items()
    }
    merged = overridden(defaults, given)
    settings = read_settings({key: merged[key] for key in merged if key in Settings.model_fields})
    data = {key: merged[key] for key in merged if key in DATA_OPTIONS}
    data["seed"] = settings.seed
    if settings.sampler == "grid":
        space.grid()
    elif not (settings.trials or settings.time) and not space.is_finite:
        raise UserError("This space has ranges, so the search needs --trials or --time to end.")
    return Request(settings, DataOptions(**data), space)


def prepare(request: Request, say: Say) -> Brief:
    settings, space = request.settings, request.space
    shapes = _workable_shapes(space, settings.least_workers, say)
    resolutions = {params["resolution"] for params in shapes}
    dataset = load_dataset(request.data, say, resolutions)
    for note in dataset.notes:
        say(note)
    task, objectives = make_task(dataset, resolutions, settings, say)
    return Brief(settings, request.data, space, dataset, task, objectives)


def fetch_pretrained(space: Space, say: Say) -> None:
    """Download and check every backbone's weights, so that no trial fails for want of them."""
    backbones = {params.get("backbone") for params in space.shapes() if not space.why_not(params)}
    names = [name for name in space.choices("backbone") if name in backbones]
    if True in space.choices("pretrained") and names:
        from trainables.models.build import fetch_weights

        say(f"Checking the pretrained weights of {', '.join(names)}.")
        for name in names:
            fetch_weights(name)


def _workable_shapes(space: Space, workers: int, say: Say) -> list[dict[str, Any]]:
    """The head, backbone and resolution combinations that work. Says which choices never do."""
    working: list[dict[str, Any]] = []
    reasons: dict[tuple[str, Any], str] = {}
    built = set()
    for params in space.shapes():
        reason = space.why_not(params, workers)
        backbone = params.get("backbone")
        if not reason and backbone and backbone not in built and not backbone_row(backbone).tested:
            from trainables.models.build import check_backbone

            check_backbone(backbone)
            try:
                count(architecture_of(params))
                built.add(backbone)
            except UserError as error:
                reason = str(error).rstrip(".")
        if reason:
            for key in ("head", "backbone", "resolution"):
                reasons.setdefault((key, params.get(key)), reason)
        else:
            working.append(params)
    if not working:
        raise UserError(f"Nothing in the space can be trained: {next(iter(reasons.values()))}.")
    for (key, value), reason in reasons.items():
        if value is not None and all(params.get(key) != value for params in working):
            say(f"The {key} {value} is left out: {reason}.")
    return working
