"""What other searches found: a first guess at the ranking, which a study's own results outweigh."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from search.sampler.encoding import Encoding, Params, is_number
from search.sampler.gp import GaussianProcess

MOST_ROWS = 200  # Of an earlier run. More add to the time of every suggestion.


@dataclass(frozen=True)
class Prior:
    """Configurations, their objectives in study order (NaN where unknown), and their weight.

    `trust` is the expected effect, in standard deviations of the study's own results, of one
    standard deviation of these.
    """

    params: Sequence[Params]
    values: np.ndarray
    trust: float


def paper_prior(maximize: Sequence[bool]) -> Prior:
    """Validation IoU of 54 models, as a weak guess at every maximised objective.

    From Tables II-IV of "Performance Evaluation of Deep Learning for Tree Branch Segmentation in
    Autonomous Forestry Systems". Its ConvNeXt, ViT, Swin and LeViT rows are left out, because its
    script trains other backbones under those names, and so are its thin-structure columns, which
    the script computes differently from the paper's equations.
    """
    table = files("search.sampler").joinpath("branch_paper.csv").read_text("utf-8")
    rows = list(csv.DictReader(table.splitlines()))
    params = [
        {"head": row["head"], "backbone": row["backbone"], "resolution": int(row["resolution"])}
        for row in rows
    ]
    iou = np.array([[float(row["val_iou"])] for row in rows])
    return Prior(params, np.where(maximize, iou, np.nan), trust=0.4)


def run_prior(
    rows: Iterable[tuple[Params, Mapping[str, float | None]]], objectives: Sequence[str]
) -> Prior:
    """An earlier run's completed trials, as (params, {objective: value}). Its space may differ."""
    rows = list(rows)
    rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]]
    params = [{k: v for k, v in row.items() if v is not None} for row, _ in rows]
    values = np.array([[scores.get(name) for name in objectives] for _, scores in rows], float)
    return Prior(params, values.reshape(len(rows), len(objectives)), trust=1.5)


class PriorMean:
    """A process fitted to a prior's rows, as the study's prior mean. Standardised over `pool`."""

    def __init__(
        self,
        prior: Prior,
        signs: np.ndarray,
        describe: Callable[[Params], Params],
        pool: Sequence[Params],
    ) -> None:
        self.trust = prior.trust
        seen = [describe(params) for params in prior.params]
        # A key on which the prior's rows agree tells nothing, and a changed type is another key.
        self._kinds = {
            key: is_number(value)
            for row in seen
            for key, value in row.items()
            if any(other.get(key, ...) != value for other in seen)
        }
        seen, asked = self._shared(seen), self._shared(pool)
        self._encoding = Encoding(seen + asked, seen)
        x, self._models = self._encoding(seen), {}
        for column, y in enumerate((prior.values[:, : len(signs)] * signs).T):
            known = np.isfinite(y)
            if known.sum() > 1 and np.ptp(y[known]) > 0:
                zero = np.zeros(known.sum())
                model = GaussianProcess(self._encoding, x[known], y[known], zero, zero)
                mean, sd = model.predict(self._encoding(asked), np.zeros(len(asked)))
                # Where the prior is unsure of this space, its opinions stay small.
                self._models[column] = model, mean.mean(), np.sqrt(mean.var() + (sd * sd).mean())

    def __call__(self, rows: Sequence[Params]) -> dict[int, np.ndarray]:
        """By objective, for those of which the prior knows anything."""
        x = self._encoding(self._shared(rows))
        return {
            column: (model.predict(x, np.zeros(len(rows)))[0] - centre) / spread
            for column, (model, centre, spread) in self._models.items()
        }

    def _shared(self, rows: Sequence[Params]) -> list[Params]:
        return [{k: v for k, v in r.items() if self._kinds.get(k) == is_number(v)} for r in rows]
