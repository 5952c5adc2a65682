import numpy as np
import pyarrow as pa
import pytest

from search.report.progress import hypervolume_history
from search.results.objectives import GFLOPS, Objective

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
