import numpy as np
import pyarrow as pa
import pytest

from search.report.findings import gather
from search.report.progress import hypervolume_history, outlook
from search.results.objectives import GFLOPS, Objective
from tests.search.results.runs import run_of

OBJECTIVES = [Objective("iou", True), GFLOPS]


def test_history_follows_finishing_order_with_cost_on_a_log_scale():
    done = {"finished_seconds": [30, 10, 20], "val_iou": [0.8, 0.2, 0.5], "gflops": [100, 1, 10]}
    seconds, shares = hypervolume_history(pa.table(done), OBJECTIVES)
    # Scaled, the points are (0.1, 1.1), (0.6, 0.6) and (1.1, 0.1).
    assert seconds == [10, 20, 30]
    assert shares == pytest.approx([0.11 / 0.46, 0.41 / 0.46, 1])


def test_long_history_never_falls_and_ends_at_the_last_trial():
    rng = np.random.default_rng(0)
    done = {"finished_seconds": range(999), "val_iou": rng.random(999), "gflops": rng.random(999)}
    seconds, shares = hypervolume_history(pa.table(done), OBJECTIVES)
    assert seconds[-1] == 998
    assert np.diff(shares).min() >= -1e-12


@pytest.mark.parametrize(
    ("scores", "untried", "verdict"),
    [
        ([0.5] * 7, {}, "Too few trials to tell"),
        ([0.5] * 6 + [0.6], {}, "Probably yes"),
        ([0.5] * 15, {}, "Probably not"),
        ([0.5] * 15, {"head": ["FPN"]}, "Possibly"),
        ([0.5] * 14 + [0.6], {}, "Probably yes"),
    ],
)
def test_a_flat_line_is_a_plateau_only_after_many_trials_of_every_kind(
    tmp_path, scores, untried, verdict
):
    trials = ({"val_iou": iou, "finished_seconds": 10.0 * at} for at, iou in enumerate(scores, 1))
    assert outlook(gather(run_of(tmp_path, *trials, pairs=5)), untried).verdict == verdict
