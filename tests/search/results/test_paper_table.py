import re
import shutil
import statistics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search.results.baselines import Label, write_baseline
from search.results.folder import load_run
from tests.search.results.runs import edit, edit_info, printed, run_of, segfront


@pytest.fixture
def grid(tmp_path):
    return run_of(
        tmp_path,
        {"resolution": 512, "val_iou": 0.779, "test_iou": 0.774, "gflops": 31.4},
        {"resolution": 256, "val_iou": 0.651, "test_iou": 0.9, "val_component_error": 3.25},
        {"resolution": 256, "val_iou": 0.691, "test_iou": None, "head": "fpn", "backbone": "a_b&c"},
        {"resolution": 256, "status": "stopped"},
    )


def test_a_run_scored_at_each_resolution_has_a_table_for_each(grid):
    edit_info(grid.path, eval_size="trial")
    lines = segfront("table", grid.path, "--metrics", "iou,component_error").stdout.splitlines()
    assert [line[:19] for line in lines if line.startswith("Scores")] == [
        "Scores at 256 x 256",
        "Scores at 512 x 512",
    ]
    assert lines[2].startswith("| Head | Backbone | IoU (%) | Component error | GFLOPs | Param")
    assert lines[4].startswith(r"| FPN | a\_b\&c | **69.1** / - | **0.500** / 0.500 ")
    assert lines[5].startswith("| U-Net | ResNet18 | 65.1 / 90.0 ")


def test_the_front_is_one_table_with_parameters_test_intervals_and_baselines(searched, tmp_path):
    folder = shutil.copytree(searched.path, tmp_path / "run")
    edit(folder, "trials", lambda rows: [row | {"val_cpr": 0.0} for row in rows])
    held_out = [pair for pair in searched.split.to_pylist() if pair["split"] != "train"]
    rows = [pair | {"iou": 0.25, "cpr": 0.0} for pair in held_out]
    write_baseline(folder, Label("A | B", "", gflops=3.0), rows, ["iou", "cpr"])
    text = segfront("table", folder, "--front").stdout
    _, _, header, _, *lines = text.splitlines()
    *models, baseline = (
        dict(zip(header.split(" | "), own.split(" | "), strict=True))
        for own in [line.replace(r"\|", "or") for line in lines]
    )
    assert len(models) == len(load_run(folder).front())
    assert len({model["Input"] for model in models}) > 1
    assert not any("**" in model["CPR (%)"] for model in models)
    assert sum("**" in model["IoU (%)"] for model in models) == 1
    for model in models:
        _, test, low, high = map(float, re.findall(r"[\d.]+", model["IoU (%)"]))
        assert low < test < high and model["Parameters"].endswith(("k", "M"))
    assert (baseline["| Head"], baseline["GFLOPs"]) == ("| A or B", "3")
    assert baseline["IoU (%)"] == "25.0 / 25.0 [25.0, 25.0]"


def test_latex_escapes_names_and_has_as_many_cells_as_columns(grid):
    text = segfront("table", grid.path, "--metrics", "iou", "--format", "latex").stdout
    assert r"\begin{tabular}{lllrrrrr}" in text
    assert r"FPN & a\_b\&c & 256 px & 69.1 / - & 1 & 1k & 2 & 2 \\" in text
    assert {line.count(" & ") for line in text.splitlines() if line.endswith(r"\\")} == {7}


def test_folds_add_their_deviation(grid):
    assert "--folds" in segfront("table", grid.path, "--deviation", "folds", status=2).stderr
    trials = grid.trials.append_column("val_iou_std", pa.array([0.011] * 4))
    trials = trials.append_column("test_iou_std", pa.array([0.02] * 4))
    pq.write_table(trials, grid.path / "trials.parquet")
    assert "65.1 ± 1.1 / 90.0 ± 2.0" in segfront("table", grid.path, "--metrics", "iou").stdout


def test_deviation_over_images_is_that_of_the_stored_scores(searched):
    rows = printed("table", searched.path, "--front", "--deviation", "images")
    assert len(rows) == len(searched.pareto)
    wanted = (rows[0]["trial_id"], "test")
    scores = [
        r["dice"] for r in searched.images.to_pylist() if (r["trial_id"], r["split"]) == wanted
    ]
    assert rows[0]["test_dice"] == pytest.approx(100 * statistics.mean(scores))
    assert rows[0]["test_dice_std"] == pytest.approx(100 * statistics.stdev(scores))
