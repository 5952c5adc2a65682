import shutil

import pytest

from search.results.folder import load_run
from spaces.errors import UserError
from tests.search.results.runs import edit, printed, run_of, segfront


@pytest.fixture
def ladder(tmp_path):
    return run_of(
        tmp_path,
        {"gflops": 0.1, "val_iou": 0.30, "val_recall": 0.4},
        {"gflops": 1.0, "val_iou": 0.70, "val_recall": 0.8},
        {"gflops": 10.0, "val_iou": 0.74, "val_recall": 0.9},
        {"gflops": 100.0, "val_iou": 0.75, "val_recall": 0.7},
        {"gflops": 20.0, "val_iou": 0.60, "val_recall": 0.99},  # Off the front: no weights.
        {"gflops": 0.1, "val_iou": 0.99, "status": "stopped"},
    )


@pytest.mark.parametrize(
    ("arguments", "trial"),
    [
        ([], 1),
        (["--by", "iou"], 3),
        (["--max-gflops", 10], 2),
        (["--max-gflops", 9.99], 1),
        (["--min-recall", 0.8], 2),
        (["--min-recall", 0.8, "--by", "gflops"], 1),
        (["--min-recall", 0], 3),
        (["--by", "cpr"], 0),
    ],
)
def test_pick_prints_the_row_that_the_options_ask_for(ladder, arguments, trial):
    assert printed("pick", ladder.path, *arguments) == ladder.pareto.to_pylist()[trial]


def test_knee_of_two_models_is_the_better_one(tmp_path):
    assert run_of(tmp_path, {}, {"gflops": 2.0, "val_iou": 0.6}).pick().trial_id == 1


def test_knee_weighs_every_metric_objective(tmp_path):
    ends = [{"gflops": 1.0}, {"gflops": 100.0, "val_iou": 0.9, "val_ts_iou": 0.9, "val_cpr": 0.9}]
    lopsided = {"gflops": 5.0, "val_iou": 0.9}
    rounded = {"gflops": 5.0, "val_iou": 0.8, "val_ts_iou": 0.8, "val_cpr": 0.8}
    assert run_of(tmp_path, *ends, lopsided, rounded).pick().trial_id == 3


def test_nothing_fitting_is_an_error_that_names_the_nearest(ladder):
    result = segfront("pick", ladder.path, "--max-gflops", 0.9, "--min-recall", 0.75, status=2)
    assert result.stdout == ""
    assert "nearest is trial 1" in result.stderr
    assert "gflops 1, val_recall 0.8" in result.stderr


def test_better_trial_without_weights_is_named_but_not_chosen(ladder):
    pick = ladder.pick("recall")
    assert (pick.trial_id, pick.note[:25]) == (2, "Trial 4 (val_recall 0.99)")
    with pytest.raises(UserError, match=r"Trial 4 .* --keep-models all"):
        ladder.pick(min_recall=0.95)
    (ladder.path / "models" / "4.safetensors").touch()
    pick = ladder.pick("recall")
    assert (pick.trial_id, pick.note) == (4, "")


def test_run_without_weights_or_completed_trials_cannot_pick(ladder):
    shutil.rmtree(ladder.path / "models")
    assert "has weights" in segfront("pick", ladder.path, status=2).stderr
    edit(ladder.path, "trials", lambda rows: rows[-1:])
    assert "no completed trial" in segfront("pick", ladder.path, status=2).stderr


def test_test_scores_change_no_decision(searched, tmp_path):
    def decisions(folder):
        rows = [*printed("front", folder), printed("pick", folder)]
        rows.append(printed("pick", folder, "--max-gflops", 2, "--min-recall", 0.3))
        return [{k: v for k, v in row.items() if not k.startswith("test_")} for row in rows]

    def inverted(row, wanted):
        return row | {k: 1 - v for k, v in row.items() if isinstance(v, float) and wanted(k)}

    copy = shutil.copytree(searched.path, tmp_path / "copy")
    edit(copy, "trials", lambda rows: [inverted(r, lambda k: "test_" in k) for r in rows])
    edit(
        copy,
        "images",
        lambda rows: [inverted(r, bool) if r["split"] == "test" else r for r in rows],
    )
    assert load_run(copy).trials != searched.trials
    assert decisions(copy) == decisions(searched.path)
