import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from search.results.front import front_of
from tests.search.results.runs import ids, printed, run_of, segfront

METRICS = {"iou": "max", "cpr": "max", "component_error": "min"}


def literal_front(rows, objectives):
    def merit(row):
        values = [row.get(name, row.get(f"val_{name}")) for name in objectives]
        signs = [1 if METRICS.get(name) == "max" else -1 for name in objectives]
        return [-np.inf if v is None else s * v for v, s in zip(values, signs, strict=True)]

    def dominates(one, other):
        return one != other and all(a >= b for a, b in zip(one, other, strict=True))

    done = [row for row in rows if row["status"] == "completed"]
    kept = [row for row in done if not any(dominates(merit(o), merit(row)) for o in done)]
    return [row["trial_id"] for row in sorted(kept, key=lambda r: (r["gflops"], r["trial_id"]))]


@pytest.mark.parametrize("seed", range(40))
def test_front_equals_brute_force_with_ties_and_undefined_scores(seed):
    rng = np.random.default_rng(seed)
    rows = [
        {
            "trial_id": int(trial),
            "status": str(rng.choice(["completed", "completed", "stopped", "running"])),
            "gflops": float(rng.integers(1, 5)),
            "params": int(rng.integers(3)),
            **{f"val_{name}": [None, 0.0, 0.25, 0.5][rng.integers(4)] for name in METRICS},
        }
        for trial in rng.permutation(rng.integers(1, 40))
    ]
    objectives = rng.permutation([*METRICS, "gflops", "params"])[: 1 + seed % 5].tolist()
    front = front_of(pa.Table.from_pylist(rows), objectives, METRICS)
    assert ids(front) == literal_front(rows, objectives)


def test_front_command_prints_the_rows_of_pareto_parquet(searched):
    rows = printed("front", searched.path)
    stored = [{key: row[key] for key in searched.pareto.column_names} for row in rows]
    assert stored == searched.pareto.to_pylist()
    assert all(row["val_iou_low"] < row["val_iou"] < row["val_iou_high"] for row in rows)
    assert "±" in segfront("front", searched.path).stdout


def test_limits_apply_before_the_front_is_taken(tmp_path):
    run = run_of(tmp_path, {"val_iou": 0.9, "params": 3_000_000}, {"params": 2_500_000})
    assert ids(run.front()) == [0]
    result = segfront("front", tmp_path, "--max-params", "2.5M", "--format", "csv")
    assert [line.split(",")[0] for line in result.stdout.splitlines()] == ["trial_id", "1"]
    assert "not kept for these trials: 1" in result.stderr


def test_other_objectives_give_another_front(tmp_path):
    run = run_of(tmp_path, {"val_iou": 0.9, "val_component_error": 7}, {"val_component_error": 2})
    assert ids(run.front("component_error")) == [1]
    assert ids(run.front("val_iou, Component-Error")) == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--objective", "test_iou"], "Use 'iou', its validation score"),
        (["--objective", "cldise"], "Did you mean 'cl_dice'?"),
        (["--min-recall", "80"], "a fraction from 0 to 1"),
        (["--max-gflops", "nan"], "above 0"),
        (["--max-params", "many"], "such as 500000"),
    ],
)
def test_bad_option_is_explained(searched, arguments, message):
    assert message in segfront("front", searched.path, *arguments, status=2).stderr


def test_objective_that_no_trial_has_is_refused(tmp_path):
    run_of(tmp_path, {"val_ts_iou": None})
    assert "val_ts_iou" in segfront("front", tmp_path, "--objective", "ts_iou", status=2).stderr


@pytest.mark.parametrize("trials", [[], [{"status": "running"}]])
def test_run_without_a_completed_trial_has_an_empty_front(tmp_path, trials):
    run_of(tmp_path, *trials)
    assert printed("front", tmp_path) == []
    assert "No trial has completed" in segfront("front", tmp_path).stderr


def test_reading_commands_load_no_slow_library(searched):
    program = """
import sys
from search.cli.main import main
for command in (["front"], ["pick"], ["table"], ["query", "FROM pareto"]):
    main([command[0], sys.argv[1], *command[1:]], standalone_mode=False)
print(sorted({"torch", "ray", "optuna", "pandas", "scipy", "cv2"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", program, str(searched.path)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == "[]"
