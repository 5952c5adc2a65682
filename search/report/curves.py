"""Each trial's learning curve. An open-ended trial is one point, which follows its parent's."""

from collections import defaultdict
from typing import Any

import numpy as np

from search.results.folder import Run
from search.results.query import scan

MOST_POINTS, FEWEST_EACH = 60_000, 12
SERIES = ("score", "train", "val")
Curve = dict[str, Any]


def learning_curves(run: Run) -> dict[int, Curve]:
    """By trial: `x` and the `SERIES`. With `by_steps`, x counts the steps of its whole line."""
    table = scan(
        run.path,
        """SELECT trial_id, epoch AS x, avg(val_swept_iou) AS score, avg(train_loss) AS train,
        avg(val_loss) AS val FROM epochs GROUP BY ALL ORDER BY ALL""",
    )
    epochs = defaultdict(list)
    for row in table.to_pylist():
        epochs[row["trial_id"]].append(row)
    most = max(MOST_POINTS // max(len(epochs), 1), FEWEST_EACH)
    reached: dict[int | None, int] = defaultdict(int)
    curves = {}
    for trial in run.trials.select(["trial_id", "parent", "steps", "increment"]).to_pylist():
        number, by_steps = trial["trial_id"], bool(trial["increment"])
        reached[number] = reached[trial["parent"]] + (trial["steps"] or 0)  # Parents come first.
        if rows := epochs.get(number):
            kept = np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)
            curves[number] = {
                "by_steps": by_steps,
                "x": [reached[number] if by_steps else rows[place]["x"] for place in kept],
                **{key: [_short(rows[place][key]) for place in kept] for key in SERIES},
            }
    return curves


def _short(value: float | None) -> float | None:
    return float(f"{value:.4g}") if value is not None and np.isfinite(value) else None
