"""Choosing by the times and peak memory that were measured on a device."""

import json

import pytest

from tests.search.results.runs import printed, run_of, segfront, write_latency


@pytest.fixture
def run(tmp_path):
    scores = [(0.5, 1.0), (0.70, 2.0), (0.702, 4.0), (0.704, 8.0)]
    run = run_of(tmp_path / "run", *({"val_iou": iou, "gflops": cost} for iou, cost in scores))
    for trial in run.saved_trials():
        run.model_path(trial).write_text(f"The weights of trial {trial}")
    return run


@pytest.fixture
def timed(run, tmp_path):
    """On this device trial 2 is faster than the cheaper trial 1, and takes more memory."""
    return write_latency(run, tmp_path, {0: (5, 50), 1: (40, 60), 2: (20, 90), 3: (80, 70)})


@pytest.mark.parametrize(
    ("limits", "trial"),
    [
        ([], 2),
        (["--max-latency-ms", 50], 2),
        (["--max-latency-ms", 19], 0),
        (["--max-memory-mb", 70], 3),
        (["--max-latency-ms", 50, "--max-memory-mb", 70], 1),
    ],
)
def test_pick_goes_by_the_devices_figures(run, timed, limits, trial):
    assert run.pick().trial_id == 1
    assert printed("pick", run.path, "--latency", timed, *limits)["trial_id"] == trial


def test_pick_front_and_table_show_the_figures_and_name_the_device(run, timed):
    result = segfront("pick", run.path, "--latency", timed)
    assert "Trial 2 is the fastest model" in result.stderr
    assert "4 threads of Jetson Orin" in result.stderr
    rows = printed("front", run.path, "--latency", timed)
    assert [row["peak_memory_mb"] for row in rows] == [50, 60, 90, 70]
    assert "Jetson Orin" in segfront("table", run.path, "--latency", timed).stdout


def test_a_model_that_was_not_timed_fits_no_time_and_is_named(run, tmp_path):
    path = write_latency(run, tmp_path, {0: (5, 50), 1: (40, 60)})
    pick = run.on_device(path).pick(max_latency_ms=1000)
    assert pick.trial_id == 1
    assert "no times for these trials of the front: 2, 3" in pick.note


@pytest.mark.parametrize("command", ["pick", "report"])
def test_a_file_of_another_run_is_refused(run, timed, command):
    run.model_path(1).write_text("Other weights")
    said = segfront(command, run.path, "--latency", timed, status=2).stderr
    assert "is from another run" in said and "its trial 1 has other weights" in said
    assert not (run.path / "report.html").exists()


def first_model(**changes):
    return lambda times: times | {"models": [times["models"][0] | changes]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (first_model(trial_id=77), "is from another run"),
        (first_model(latency_ms=-1), "-1 is no time"),
        (first_model(latency_ms=None), "no latency file"),
        (lambda times: times | {"format": 2}, "has format 2"),
        (lambda times: times | {"models": []}, "holds no model"),
        (lambda times: {"format": 1}, "it has no 'models'"),
        (lambda times: [], "no latency file"),
    ],
)
def test_a_wrong_file_is_explained(run, timed, change, message):
    timed.write_text(json.dumps(change(json.loads(timed.read_text()))))
    assert message in segfront("pick", run.path, "--latency", timed, status=2).stderr


def test_a_cut_off_file_and_a_memory_limit_without_one_are_explained(run, timed):
    timed.write_bytes(timed.read_bytes()[:60])
    assert "is cut off" in segfront("pick", run.path, "--latency", timed, status=2).stderr
    assert "needs --latency" in segfront("pick", run.path, "--max-memory-mb", 9, status=2).stderr
