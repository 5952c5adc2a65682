import pytest

from search.results.baselines import Label, write_baseline
from search.results.choice.concerns import concerns_of
from search.results.folder import load_run
from tests.search.results.runs import run_of, segfront


def beside(folder, baseline, **scores):
    pairs = run_of(folder, scores).split.to_pylist()
    rows = [pair | {"iou": baseline} for pair in pairs if pair["split"] != "train"]
    write_baseline(folder, Label("Ridge filter", ""), rows, ["iou"])
    return load_run(folder)


@pytest.mark.parametrize(
    ("baseline", "model", "finding", "cause"),
    [
        (0.12, 0.11, "No model beats the baseline “Ridge filter”", "the run was short"),
        (0.5, 0.53, "The models hardly beat", "the run was short"),
        (0.9, 0.905, "The models hardly beat", "already does this task well"),
        (0.02, 0.2, "its masks are mostly wrong", "the run was short"),
    ],
)
def test_a_weak_front_is_called_so_with_a_cause(tmp_path, baseline, model, finding, cause):
    (concern,) = concerns_of(beside(tmp_path, baseline, val_iou=model, test_iou=model))
    assert finding in concern.finding and cause in concern.cause


def test_a_front_well_above_its_baselines_raises_no_concern(tmp_path):
    assert concerns_of(beside(tmp_path, 0.3, val_iou=0.6, val_ts_iou=None)) == []


def test_a_test_score_far_below_the_validation_score_is_pointed_out(tmp_path):
    (concern,) = concerns_of(beside(tmp_path, 0.3, val_iou=0.87, test_iou=0.35))
    assert "0.870 on the validation photos, but only 0.350" in concern.finding


@pytest.mark.parametrize("command", ["front", "pick"])
def test_the_terminal_says_that_a_metric_is_always_zero(tmp_path, command):
    beside(tmp_path, 0.3, val_iou=0.6, val_cpr=0.0001)
    said = segfront(command, tmp_path).stderr
    assert "Warning: CPR is 0 for every model" in said and "To try: " in said
