"""A run's scores and its baselines', as the rows of a table for a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from search.results.columns import model_keys, varying_keys
from search.results.folder import Run
from search.results.intervals import add_intervals
from search.results.naming import backbone_title, head_title, latency_source
from search.results.objectives import Objective
from search.results.query import identifier, scan
from spaces.catalog.metrics import SHARES
from spaces.errors import UserError

PARTS = ("val", "test")
SIZES = ("resolution", "scale")
COSTS = ("gflops", "params", "latency_ms")
Row = dict[str, Any]


@dataclass(frozen=True)
class PaperTable:
    """`rows` hold numbers, with shares as percentages. `keys` are the settings that vary.

    With `by_size`, each model was scored at its own input size, so only equal sizes compare.
    """

    rows: list[Row]
    keys: list[str]
    metrics: list[Objective]
    deviation: str
    by_size: bool
    latency_source: str


def paper_table(
    run: Run, trials: pa.Table, metrics: Sequence[Objective], deviation: str | None = None
) -> PaperTable:
    """`deviation` is over `folds`, over `images` or `none`; by default, folds if there are any."""
    has_folds = any(f"val_{metric.name}_std" in trials.column_names for metric in metrics)
    deviation = deviation or ("folds" if has_folds else "none")
    if deviation == "folds" and not has_folds:
        raise UserError("This run was made without --folds. Use --deviation images.")
    keys = ["head", "backbone", *varying_keys(trials)]
    keys = [key for key in dict.fromkeys(keys) if key not in SIZES]
    sizes = [key for key in model_keys(trials) if key in SIZES]
    by_size = run.info["eval_size"] == "trial"
    order = (*SIZES, *keys) if by_size else ("gflops",)
    models = trials.sort_by([(key, "ascending") for key in (*order, "trial_id")]).to_pylist()
    models += run.baseline_rows()
    if not has_folds:  # Else a test score is a mean over folds, and the images' are the first's.
        add_intervals(run, models, metrics, "test")
    over_images = _image_deviations(run, metrics) if deviation == "images" else {}

    rows = []
    for model in models:
        row = {key: model.get(key) for key in ("trial_id", "baseline", *sizes, *keys)}
        if row["baseline"]:
            row["trial_id"] = None
        else:
            row["head"] = head_title(row["head"])
            row["backbone"] = backbone_title(row["backbone"]) or None
        for metric in metrics:
            scores = {}
            for part in PARTS:
                column = f"{part}_{metric.name}"
                scores[column] = model[column]
                if deviation == "folds":
                    scores[f"{column}_std"] = model.get(f"{column}_std")
                elif deviation == "images":
                    spreads = over_images.get((model["trial_id"], part), {})
                    scores[f"{column}_std"] = spreads.get(metric.name)
            ends = (f"test_{metric.name}_{end}" for end in ("low", "high"))
            scores |= {end: model.get(end) for end in ends}
            scale = 100 if metric.name in SHARES else 1
            row |= {key: None if own is None else scale * own for key, own in scores.items()}
        rows.append(row | {cost: model.get(cost) for cost in COSTS})
    return PaperTable(rows, keys, list(metrics), deviation, by_size, latency_source(run))


def _image_deviations(run: Run, metrics: Sequence[Objective]) -> dict[tuple[int, str], Row]:
    names = (identifier(metric.name) for metric in metrics)
    columns = ", ".join(f"stddev_samp({name}) AS {name}" for name in names)
    table = scan(
        run.path,
        f"SELECT trial_id, split, {columns} FROM images GROUP BY trial_id, split",
        run.baselines,
    )
    return {(row["trial_id"], row["split"]): row for row in table.to_pylist()}
