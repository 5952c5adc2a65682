"""The real engine on logical GPUs, with stand-in trials."""

import io
import os
from pathlib import Path

import pytest

from benchmarks.stand_in import StandIn
from search.driver.session import search
from search.driver.view import ProgressView
from search.execution import resources
from search.execution.launcher import environment, private_settings
from spaces.errors import SegfrontError, UserError
from tests import tiny


@pytest.fixture(scope="module", autouse=True)
def two_gpus():
    root = str(Path(__file__).parents[3])
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    with private_settings() as home, environment({"PYTHONPATH": path}):
        import ray

        ray.init("local", num_cpus=4, num_gpus=2, include_dashboard=False, _temp_dir=str(home))
        yield
        ray.shutdown()


def run(trees, folder, stand_in, space, stream=None, **options):
    options |= {"data": trees, "space": tiny.write_space(folder, **space), "out": folder / "run"}
    return search(options, ProgressView(stream or io.StringIO(), quiet=False), stand_in)


def test_small_trials_share_gpus_and_a_large_one_gets_its_turn(trees, tmp_path, monkeypatch):
    def estimate(candidate, params, activation_mb, workers):
        return 20_000 / workers if candidate.learning_rate == 6 else 2000

    monkeypatch.setattr(resources, "estimate_mb", estimate)
    monkeypatch.setattr("search.report.page.write_report", lambda run: None)
    stand_in = StandIn(tmp_path / "rungs.jsonl", epoch_seconds=2)
    space = {"head": "unet", "learning_rate": list(range(1, 9))}
    result = run(trees, tmp_path, stand_in, space, sampler="grid")

    assert result.trials["status"].to_pylist() == ["completed"] * 8
    rungs = stand_in.rungs()
    large = [rung for rung in rungs if rung["trial_id"] == 5]
    small = [rung for rung in rungs if rung["trial_id"] != 5]
    assert len(large) == 2  # One line from each rank.
    for rung in small:  # None runs beside the large one, and none overtakes it.
        before = rung["ended"] <= min(rank["started"] for rank in large)
        after = rung["started"] >= max(rank["ended"] for rank in large)
        assert before if rung["trial_id"] < 5 else after
    at_once = [sum(o["started"] <= r["started"] < o["ended"] for o in small) for r in small]
    assert 2 < max(at_once) <= 4


def test_a_request_that_no_node_can_meet_is_refused(trees, tmp_path):
    with pytest.raises(UserError, match="Lower --gpus-per-trial"):
        run(trees, tmp_path, None, {}, gpus_per_trial=4)


def test_a_run_whose_first_trials_all_fail_stops_with_the_reason(trees, tmp_path):
    def broken(task, rung):
        raise ValueError("no such kernel")

    space = {"learning_rate": "{low: 1e-3, high: 1e-2}"}
    with pytest.raises(SegfrontError, match="4 x ValueError: no such kernel"):
        run(trees, tmp_path, broken, space, trials=50, gpus_per_trial=1)
