"""Reasons to doubt that any model of a run is worth deploying, with what to try."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from search.results.baselines import Row
from search.results.columns import completed, numbers
from search.results.folder import Run
from search.results.naming import counted, listed, score_text, title

# A front must close this share of the gap between the best baseline's IoU and 1.
LEAST_GAIN = 0.1
LEAST_KEPT = 0.7  # Of the validation IoU, on the test photos.
POOR_IOU, GOOD_IOU = 0.25, 0.7
FEW_PHOTOS, FEW_TRIALS = 20, 12

_ALWAYS_ZERO = {
    "cpr": (
        "no connected piece of a true mask is matched with an IoU above 0.5, which is hard where "
        "the structure is one large network or the IoU is low",
        "judge connectivity by clDice instead, with --objective iou,cl_dice,gflops",
    ),
    "ts_iou": (
        "the thin parts are lost at the sizes that the models saw the photos in",
        "allow a larger scale or resolution, and give the search more --time",
    ),
}


@dataclass(frozen=True)
class Concern:
    finding: str
    cause: str
    advice: str

    def __str__(self) -> str:
        return f"Warning: {self.finding}\n  Likely cause: {self.cause}.\n  To try: {self.advice}."


def concerns_of(run: Run) -> list[Concern]:
    """The gravest first. Baselines are tuned for IoU, so the front is held against them on that."""
    done = completed(run.trials)
    if not len(done):
        return []

    def best(metric: str) -> float:
        return float(np.nanmax(numbers(done, f"{run.judged_on}_{metric}"), initial=0))

    found = list(_weak_front(run, best("iou")))
    found += _weak_on_test(done)
    for goal in run.quality_objectives():
        defined = done[f"{run.judged_on}_{goal.name}"].null_count < len(done)
        if goal.maximise and defined and _is_zero(numbers(done, f"{run.judged_on}_{goal.name}")):
            finding = f"{title(goal.name)} is 0 for every model, so it tells none of them apart."
            found.append(Concern(finding, *(_ALWAYS_ZERO.get(goal.name) or _remedies(run))))
    return found


def baseline_summary(run: Run) -> str:
    """One line with each baseline's score on the run's first metric, if it has baselines."""
    metric = run.quality_objectives()[0]
    column = f"{run.judged_on}_{metric.name}"
    scores = [f"{row['baseline']} {score_text(row[column])}" for row in run.baseline_rows()]
    return f"Baselines, by {column}: {', '.join(scores)}." if scores else ""


def best_baseline(run: Run) -> Row | None:
    """By IoU, which the cheap ones are tuned for."""
    return max(run.baseline_rows(), key=lambda row: row[f"{run.judged_on}_iou"] or 0, default=None)


def _is_zero(scores: np.ndarray) -> bool:
    return score_text(float(np.nanmax(np.abs(scores)))) == score_text(0)


def _weak_front(run: Run, best: float) -> Iterator[Concern]:
    rival = best_baseline(run)
    theirs = (rival and rival[f"{run.judged_on}_iou"]) or 0
    if rival and best - theirs < LEAST_GAIN * (1 - theirs):
        verb = "No model beats" if best <= theirs else "The models hardly beat"
        finding = (
            f"{verb} the baseline “{rival['baseline']}”: its IoU is {score_text(theirs)}, and the "
            f"best model's is {score_text(best)}."
        )
        if theirs < GOOD_IOU:
            yield Concern(finding, *_remedies(run))
        else:
            yield Concern(
                finding,
                "that baseline already does this task well",
                "use it if it fits your device, or give the search more --time",
            )
    elif best < POOR_IOU:
        finding = f"The best model's IoU is only {score_text(best)}: its masks are mostly wrong."
        yield Concern(finding, *_remedies(run))


def _weak_on_test(done: pa.Table) -> Iterator[Concern]:
    val, test = (numbers(done, f"{part}_iou") for part in ("val", "test"))
    best = np.nan_to_num(val).argmax()
    if val[best] >= POOR_IOU and test[best] < LEAST_KEPT * val[best]:
        yield Concern(
            f"The best model's IoU is {score_text(val[best])} on the validation photos, but only "
            f"{score_text(test[best])} on the test photos.",
            "the two sets of photos differ, or one of them is too small to be typical",
            "expect the test score in use, and train on more photos like the test photos",
        )


def _remedies(run: Run) -> tuple[str, str]:
    """Why the models may have learned little, and what would help."""
    photos = sum(pair["split"] == "train" for pair in run.pairs())
    trials = len(completed(run.trials))
    found = []
    if trials < FEW_TRIALS:
        cause = f"the run was short, with {counted(trials, 'completed trial')}"
        found.append((cause, "repeat its command with a larger --time, which continues it"))
    if photos < FEW_PHOTOS:
        found.append((f"it had only {counted(photos, 'photo')} to learn from", "label more photos"))
    causes = [cause for cause, _ in found] or ["the masks may not match what the photos show"]
    advice = [advice for _, advice in found]
    return listed(causes), "; ".join([*advice, "look for wrong masks in the report's pictures"])
