"""The real engine on logical GPUs, with stand-in trials."""

import errno
import io
import os
from pathlib import Path

import pytest
import torch

from benchmarks.stand_in import StandIn
from search.driver.session import search
from search.driver.view import ProgressView
from search.execution import resources
from search.execution.launcher import environment, private_settings
from search.results.folder import load_run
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


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("search.report.page.write_report", lambda run, seconds: None)


def run(trees, folder, stand_in, space, stream=None, **options):
    options |= {"data": trees, "space": tiny.write_space(folder, **space), "out": folder / "run"}
    return search(options, ProgressView(stream or io.StringIO(), quiet=False), stand_in)


def test_small_trials_share_gpus_and_a_large_one_gets_its_turn(trees, tmp_path, monkeypatch):
    def estimate(candidate, params, activation_mb, workers, micro_batches=1):
        return 20_000 / workers if candidate.learning_rate == 6 else 2000

    monkeypatch.setattr(resources, "estimate_mb", estimate)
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


RATES = {"head": "unet", "learning_rate": [1, 2, 3]}


def statuses(result):
    return result.trials["status"].to_pylist()


def test_a_fatal_cuda_error_costs_no_trial(trees, tmp_path):
    healthy, struck = StandIn(tmp_path / "rungs.jsonl"), tmp_path / "struck"

    def sticky(task, rung):
        """As in CUDA, nothing works in that process afterwards."""
        from search.execution.worker import Worker

        if not struck.exists():
            struck.write_text(str(os.getpid()))
            Worker._device_works = lambda self: False
        if struck.read_text() == str(os.getpid()):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return healthy(task, rung)

    space = RATES | {"learning_rate": list(range(1, 7))}
    result = run(trees, tmp_path, sticky, space, sampler="grid", gpus_per_trial=1)
    assert statuses(result) == ["completed"] * 6


def test_a_passing_fault_of_the_machine_uses_up_no_trial(trees, tmp_path):
    healthy = StandIn(tmp_path / "rungs.jsonl")

    def flaky(task, rung):
        if rung.trial_id == 1 and not (tmp_path / "over").exists():
            (tmp_path / "over").touch()
            raise ConnectionError("The hub does not answer")
        return healthy(task, rung)

    assert statuses(run(trees, tmp_path, flaky, RATES, sampler="grid")) == ["completed"] * 3


def test_a_lasting_fault_of_the_machine_ends_the_run_and_fails_no_trial(trees, tmp_path):
    def broken(task, rung):
        raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(SegfrontError, match=r"(?s)No node is left.*Input/output.*resumes"):
        run(trees, tmp_path, broken, RATES, sampler="grid")
    assert set(statuses(load_run(tmp_path / "run"))) == {"running"}


def test_a_trial_out_of_memory_gets_a_whole_gpu_and_only_then_micro_batches(trees, tmp_path):
    healthy = StandIn(tmp_path / "rungs.jsonl")

    def hungry(task, rung):
        import ray

        gpus = ray.util.get_current_placement_group().bundle_specs[0]["GPU"]
        if {1: 1, 2: 4, 3: 99}[rung.candidate.learning_rate] > gpus * rung.micro_batches:
            raise RuntimeError("FIND was unable to find an engine to execute this computation")
        return healthy(task, rung)

    rows = run(trees, tmp_path, hungry, RATES, sampler="grid").trials.to_pylist()
    assert [(row["status"], row["micro_batches"]) for row in rows[:2]] == [
        ("completed", 1),
        ("completed", 4),
    ]
    assert rows[2]["error"].startswith("Out of memory, even with 1")


def test_gpus_that_torch_cannot_use_are_left_out_and_the_cpus_train(trees, tmp_path):
    if torch.cuda.is_available():
        pytest.skip("The logical GPUs may be real here")
    said = io.StringIO()
    result = run(trees, tmp_path, None, {"head": "exg"}, said, trials=1)
    assert statuses(result) == ["completed"]
    assert "Leaving out the GPUs" in said.getvalue() and "4 CPUs from here on" in said.getvalue()
