import statistics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.search.results.runs import printed, run_of, segfront


@pytest.fixture
def grid(tmp_path):
    return run_of(
        tmp_path,
        {"resolution": 512, "val_iou": 0.779, "test_iou": 0.774, "gflops": 31.4},
        {"resolution": 256, "val_iou": 0.651, "test_iou": 0.9, "val_component_error": 3.25},
        {"resolution": 256, "val_iou": 0.691, "test_iou": None, "head": "fpn", "backbone": "a_b&c"},
        {"resolution": 256, "status": "stopped"},
    )


def test_markdown_has_a_table_per_resolution_with_the_best_validation_in_bold(grid):
    lines = segfront("table", grid.path, "--metrics", "iou,component_error").stdout.splitlines()
    assert [line[:19] for line in lines if line.startswith("Scores")] == [
        "Scores at 256 x 256",
        "Scores at 512 x 512",
    ]
    assert (
        lines[2]
        == "| Head | Backbone | IoU (%) | Component error | GFLOPs | Latency (ms) | Trial |"
    )
    assert lines[4:7] == [
        r"| FPN | a\_b\&c | **69.1** / - | **0.50** / 0.50 | 1 | 2 | 2 |",
        "| U-Net | ResNet18 | 65.1 / 90.0 | 3.25 / 0.50 | 1 | 2 | 1 |",
        "",
    ]


def test_latex_escapes_names_and_has_as_many_cells_as_columns(grid):
    text = segfront("table", grid.path, "--metrics", "iou", "--format", "latex").stdout
    assert r"\begin{tabular}{llrrrr}" in text
    assert r"Head & Backbone & IoU (\%) & GFLOPs & Latency (ms) & Trial \\" in text
    assert r"FPN & a\_b\&c & \textbf{69.1} / - & 1 & 2 & 2 \\" in text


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
