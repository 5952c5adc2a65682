"""The options of a run, checked before any work starts. Each is named as its flag."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from spaces.catalog.metrics import COSTS, METRICS, STANDARD
from spaces.errors import UserError
from spaces.names import lookup

PARETO = ("iou", "ts_iou", "cpr", "gflops")
KNOWN_COSTS = ("gflops", "params")  # Known before training.
MAX_OBJECTIVES = 5
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION = (
    r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?)\s*"
)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{DURATION})+", text):
        raise ValueError("give a number with its unit, such as 45s, 90m, 1h30m or 2d")
    return sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(DURATION, text))


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[Positive, BeforeValidator(_seconds)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
AnyCase = BeforeValidator(_lower)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # What the results mean. A resumed run must keep these.
    objective: Names = ("pareto",)
    sampler: Annotated[Literal["pareto", "grid", "tpe", "nsga2", "gp", "random"], AnyCase] = (
        "pareto"
    )
    halving: bool | None = None
    max_gflops: Positive | None = None
    max_latency_ms: Positive | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    eval_size: Annotated[Annotated[int, Field(ge=32)] | Literal["native", "trial"], AnyCase] = (
        "native"
    )
    thin_width: Annotated[Annotated[int, Field(ge=2, le=99)] | Literal["auto"], AnyCase] = "auto"
    metrics: Names = ()
    threshold: Annotated[Annotated[float, Field(gt=0, lt=1)] | Literal["auto"], AnyCase] = "auto"

    # How much is done, and where. These may change from one start to the next.
    trials: Count | None = None
    time: Seconds | None = None
    prior: bool = True
    warm_start: Path | None = None
    out: Path | None = None
    address: str | None = None
    gpus_per_trial: Annotated[Annotated[float, Field(ge=0, le=1024)] | Literal["auto"], AnyCase] = (
        "auto"
    )
    workers_per_trial: Count | None = None
    cpus_per_worker: Count | None = None
    save_every: Seconds = 180
    backup: str | None = None
    keep_models: Annotated[Literal["auto", "front", "all"], AnyCase] = "auto"

    @field_validator("objective")
    @classmethod
    def _known_objectives(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(lookup("objective", name, ["pareto", *METRICS, *COSTS]) for name in given)
        spelled_out = _spell_out(names)
        if len(spelled_out) > MAX_OBJECTIVES:
            raise ValueError(f"give at most {MAX_OBJECTIVES} objectives")
        if set(spelled_out) <= set(COSTS):
            raise ValueError("give at least one quality metric, such as iou")
        return names

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(lookup("metric", name, METRICS) for name in given)

    @field_validator("gpus_per_trial")
    @classmethod
    def _whole_gpus(cls, gpus: float | str) -> float | str:
        if isinstance(gpus, float) and gpus > 1 and not gpus.is_integer():
            raise ValueError("give a share of one GPU, such as 0.5, or a whole number")
        return gpus

    @property
    def halves(self) -> bool:
        """A grid and cross-validation are asked for to get every figure, so they stop nothing."""
        return (self.sampler != "grid" and not self.folds) if self.halving is None else self.halving

    @property
    def least_workers(self) -> int:
        """The processes of a trial, unless its size calls for more GPUs."""
        gpus = 1 if self.gpus_per_trial == "auto" else max(1, int(self.gpus_per_trial))
        return self.workers_per_trial or gpus

    def objectives(self, thin_enough: bool) -> tuple[str, ...]:
        """The objectives, with the costs that are known before training last."""
        names = _spell_out(self.objective)
        if not thin_enough and "ts_iou" not in self.objective:
            names = [name for name in names if name != "ts_iou"]
        return tuple(sorted(names, key=lambda name: (name in KNOWN_COSTS, name == "gflops")))

    @property
    def reported_metrics(self) -> tuple[str, ...]:
        asked = [name for name in self.objective if name in METRICS]
        return tuple(dict.fromkeys([*STANDARD, *self.metrics, *asked]))

    def fixed(self) -> dict[str, Any]:
        """The options that a resumed run must keep."""
        names = {"sampler", "max_gflops", "max_latency_ms", "seed", "folds", "threshold"}
        return self.model_dump(mode="json", include=names) | {"halving": self.halves}


def _spell_out(names: tuple[str, ...]) -> list[str]:
    groups = (PARETO if name == "pareto" else (name,) for name in names)
    return list(dict.fromkeys(name for group in groups for name in group))


def overridden(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` over `defaults`. Either budget replaces both, and a grid runs to its end."""
    budgets = {"trials", "time"}
    replaced = budgets & set(given) or _lower(given.get("sampler")) == "grid"
    return {key: defaults[key] for key in defaults if not (replaced and key in budgets)} | {**given}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_settings(options: Mapping[str, Any]) -> Settings:
    try:
        settings = Settings(**options)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        faults = [
            fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()
            if fault["loc"][0] == name
        ]
        given = options[str(name)]
        raise UserError(f"{flag(str(name))} {given}: {'; or '.join(faults)}.") from None
    if settings.folds and settings.halving:
        raise UserError("--folds trains every fold to the end, so it cannot go with --halving.")
    gpus, workers = settings.gpus_per_trial, settings.workers_per_trial
    if workers and gpus not in ("auto", 0) and workers != math.ceil(float(gpus)):
        raise UserError(
            f"--workers-per-trial {workers} does not fit --gpus-per-trial {gpus:g}: "
            "each worker gets one GPU. Give only one of the two."
        )
    return settings
