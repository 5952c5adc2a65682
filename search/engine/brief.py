"""From the options to all that a search needs, with each mistake found before Ray starts."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from search.engine.hardware import find_hardware, reference_step_seconds
from search.engine.space_checks import check_scales, check_space, erasure_warning, usable_sizes
from spaces.auto import DataFacts, Hardware, derive
from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.metrics import METRICS
from spaces.names import find, lookup
from spaces.settings import Settings, overridden, read_settings
from spaces.space import Space
from spaces.space_file import AUTO, load_space
from trainables.data.cache.build import Cache
from trainables.data.cache.store import room_bytes
from trainables.data.dataset import Dataset, load_dataset
from trainables.data.survey import Survey
from trainables.training.task import make_task, thin_width_of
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
    """What was asked for, and what a resumed run has already settled."""

    settings: Settings
    data: DataOptions
    space: Space | None  # None: to be derived from the data.
    names_space: bool
    hardware: Callable[[], Hardware]  # Finding out may take a connection.
    reasons: tuple[str, ...] = ()  # For each choice of a derived space.
    thin: tuple[int, bool] | None = None  # The thin width, and whether enough is that thin.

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


@dataclass(frozen=True)
class Brief:
    """A request with its data read, and its space and objectives settled."""

    settings: Settings
    data: DataOptions
    out: Path
    space: Space
    reasons: tuple[str, ...]
    cache: Cache
    task: Task
    objectives: tuple[str, ...]
    unavailable: frozenset[str] = frozenset()  # Backbones whose pretrained weights are lacking.

    @property
    def dataset(self) -> Dataset:
        return self.cache.dataset

    @property
    def directions(self) -> dict[str, str]:
        metrics = self.task.metrics
        return {name: "max" if METRICS[name].higher_is_better else "min" for name in metrics}

    @property
    def maximize(self) -> list[bool]:
        return [self.directions.get(name) == "max" for name in self.objectives]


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
        raise UserError("This space has ranges, so the search needs --trials or --time to end.")
    return Request(settings, DataOptions(**data), space, bool(source), hardware)


def prepare(request: Request, say: Say) -> Brief:
    if request.space:
        check_space(request.space, request.settings.least_workers, say)
    dataset = load_dataset(request.data, say)
    for note in dataset.notes:
        say(note)
    survey = Survey(dataset.samples, dataset.reading, request.eval_size, say)
    thin = request.thin or thin_width_of(survey, request.settings, say)
    if request.space is None:
        request = with_auto_space(request, survey)
        say(space_text(request))
    space = request.space
    assert space is not None
    check_scales(space, survey)
    if not request.reasons and (warning := erasure_warning(space, survey, thin)):
        say(f"Warning: {warning}")
    cache = Cache(dataset, request.eval_size, say)
    sizes = usable_sizes(space)
    cache.check_room(sizes)
    # Squares are small, and one decoding serves them all. A scale waits for its first trial.
    cache.build(size for size in sizes if isinstance(size, int) and not request.reasons)
    task, objectives = make_task(cache, survey, request.settings, thin)
    return Brief(
        request.settings, request.data, request.out, space, request.reasons, cache, task, objectives
    )


def with_auto_space(request: Request, survey: Survey) -> Request:
    facts = DataFacts(
        photos=len(survey.training),
        shape=survey.photo_shape,
        shortest_side=survey.shortest_side,
        stroke_width=survey.stroke_width or 1,
        has_up=survey.has_up,
        pixels=survey.pixels,
        scored_pixels=survey.pixels - survey.training_pixels,
        room_bytes=room_bytes(),
        is_demo=request.data.is_demo,
    )
    settings = request.settings
    space, reasons = derive(facts, request.hardware(), settings, reference_step_seconds)
    if not (settings.trials or settings.time or settings.sampler == "grid"):
        settings = settings.model_copy(update={"trials": int(space.options["trials"])})
    return replace(request, settings=settings, space=space, reasons=reasons)


def space_text(request: Request) -> str:
    """A derived space as a space file, with its reasons as comments."""
    assert request.space is not None
    written = yaml.safe_dump(request.space.as_written(), sort_keys=False, default_flow_style=None)
    reasons = (
        textwrap.fill(text, 98, initial_indent="# ", subsequent_indent="#   ")
        for text in request.reasons
    )
    return "\n".join(["# The space, derived from the data and the hardware:", *reasons, written])


def fetch_pretrained(brief: Brief, say: Say) -> Brief:
    """Download and check every backbone's weights, so that no trial fails for want of them.

    A derived space goes on without those that cannot be had. In the user's own, they are an error.
    """
    space = brief.space
    usable = (space.complete(chosen) for chosen in space.shapes() if not space.why_not(chosen))
    names = list(dict.fromkeys(params["backbone"] for params in usable if params.get("pretrained")))
    if not names:
        return brief
    from trainables.models.network import fetch_weights
    from trainables.models.weights import WAY_OUT

    say(f"Checking the pretrained weights of {', '.join(names)}.")
    unavailable = set()
    for name in names:
        try:
            fetch_weights(name)
        except UserError as error:
            if not brief.reasons:
                raise
            say(f"{str(error).removesuffix(WAY_OUT).strip()} The search goes on without it.")
            unavailable.add(name)
    return replace(brief, unavailable=frozenset(unavailable))
