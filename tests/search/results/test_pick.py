import shutil

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.picks import with_noise
from search.results.choice.pick import cheapest_close
from search.results.folder import load_run
from search.results.front import nondominated
from search.results.objectives import GFLOPS, Objective
from spaces.errors import UserError
from tests.search.results.runs import edit, ids, printed, run_of, segfront

IOU, TS_IOU, CPR = (Objective(name, True) for name in ("iou", "ts_iou", "cpr"))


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
        ([], 2),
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


def test_default_is_the_best_where_no_cheaper_model_comes_close(tmp_path):
    pick = run_of(tmp_path, {}, {"gflops": 2.0, "val_iou": 0.6}).pick()
    assert pick.trial_id == 1
    assert pick.reason == "the best model on IoU, at 0.600, and no cheaper one comes close"


def test_default_weighs_every_metric_objective(tmp_path):
    best = {"gflops": 100.0, "val_iou": 0.9, "val_ts_iou": 0.9, "val_cpr": 0.9}
    lopsided = {"gflops": 2.0, "val_iou": 0.9}
    rounded = {"gflops": 5.0, "val_iou": 0.88, "val_ts_iou": 0.88, "val_cpr": 0.88}
    run = run_of(tmp_path, {}, best, lopsided, rounded)
    assert run.pick().trial_id == 3
    said = segfront("pick", tmp_path).stderr
    assert "Trial 3 is the cheapest model that is close to the best on IoU, TS-IoU and CPR" in said


def test_a_trace_of_thin_structure_does_not_outweigh_the_iou(tmp_path):
    scores = [(0.04, 0.015), (0.076, 0.018), (0.114, 0.015)]
    trials = (
        {"gflops": 3.0**place, "val_iou": iou, "val_ts_iou": thin, "val_cpr": 0.0}
        for place, (iou, thin) in enumerate(scores)
    )
    assert run_of(tmp_path, *trials).pick().trial_id == 2


def made_trials(rng):
    count = rng.integers(4, 40)
    gflops = np.exp(rng.normal(0, 2, count))
    skill = rng.uniform(0.05, 0.9) * rng.uniform(0.5, 1, count) * gflops / (gflops + 0.1)
    scores = {"val_iou": skill, "val_cpr": rng.random(count), "val_ts_iou": rng.random(count)}
    return pa.table({"trial_id": range(count), "gflops": gflops, **scores})


@pytest.mark.parametrize("seed", range(3))
def test_default_keeps_nine_tenths_of_the_best_first_score_and_is_on_the_front(seed):
    rng, metrics = np.random.default_rng(seed), [IOU, TS_IOU, CPR]
    for _ in range(50):
        trials = made_trials(rng)
        pick = cheapest_close(trials, ids(trials), metrics, rng.uniform(0.005, 0.2, 3), [GFLOPS])
        assert pick.row["val_iou"] >= 0.9 * max(trials["val_iou"].to_pylist())
        assert pick.trial_id in ids(nondominated(trials, [*metrics, GFLOPS]))


@pytest.mark.parametrize("seed", range(3))
def test_an_objective_of_mere_noise_does_not_change_the_default(searched, tmp_path, seed):
    noisy = with_noise(searched, tmp_path / "noisy", seed)
    assert len(noisy.front()) > len(searched.front())
    assert noisy.pick().trial_id == searched.pick().trial_id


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
