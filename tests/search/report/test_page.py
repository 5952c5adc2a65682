import html
import re
import shutil

import pytest
from PIL import Image

from benchmarks.synthetic_run import write_run
from search.report import charts, findings
from search.report.page import write_report
from search.report.tables import stratum_tables
from search.results.folder import load_run
from tests.search.results.runs import edit, edit_info, ids, run_of, segfront


def text_of(folder, section):
    page = (folder / "report.html").read_text("utf-8")
    body = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_report_without_its_data_has_all_but_the_photos(tmp_path):
    run = load_run(write_run(tmp_path))
    assert segfront("report", tmp_path).stdout.strip() == str(tmp_path / "report.html")
    assert "The photos are left out" in text_of(tmp_path, "photos")
    first = re.search(r"segfront export \S+ --trial (\d+)", text_of(tmp_path, "recommended"))
    assert int(first[1]) == run.pick().trial_id
    assert "CUDA out of memory." in text_of(tmp_path, "failures")
    with Image.open(tmp_path / "front.png") as figure:
        assert figure.width > 2000
    pdf = (tmp_path / "front.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.parametrize(
    "trials",
    [[], [{"status": "running"}, {"status": "failed", "params": None}, {"status": "stopped"}]],
)
def test_report_without_a_completed_trial_says_so(tmp_path, trials):
    write_report(run_of(tmp_path, *trials))
    assert "No trial has completed" in text_of(tmp_path, "recommended")
    assert not (tmp_path / "front.png").exists()


@pytest.mark.parametrize(
    ("objectives", "badge"),
    [
        (["component_error"], "Best Component error"),
        (["gflops"], "Best IoU"),
        (["iou", "ts_iou", "params"], "Cheapest"),
        (["iou", "dice", "recall", "precision", "cpr", "latency_ms"], "Best Recall"),
    ],
)
def test_any_objectives_are_reported_with_an_index_and_an_undefined_metric(
    tmp_path, objectives, badge
):
    index = {"head": "exg", "backbone": "none", "params": 0, "gflops": 1e-4, "latency_ms": 0.1}
    run_of(tmp_path, index | {"val_ts_iou": None}, {"val_iou": 0.7, "val_ts_iou": None})
    edit_info(tmp_path, objectives=objectives)
    write_report(load_run(tmp_path), pictures=False)
    assert badge in text_of(tmp_path, "recommended")


def test_front_without_weights_is_drawn_but_not_recommended(tmp_path):
    run = run_of(tmp_path, {})
    shutil.rmtree(tmp_path / "models")
    found = findings.gather(run)
    assert (len(found.front), found.recommended) == (1, [])


def test_compared_models_are_the_recommended_and_others_within_the_budget(tmp_path):
    costs = [0.1, 0.2, 0.4, 1, 2, 4, 8, 55]
    run = run_of(tmp_path, *({"gflops": c, "val_iou": 0.8 - 0.05 / c**0.5} for c in costs))
    found = findings.gather(run)
    compared = [row["trial_id"] for row in found.compared]
    assert {row["trial_id"] for row in found.recommended} < set(compared)
    assert sum(costs[trial] for trial in compared) <= findings.COMPARED_GFLOPS
    assert [row["trial_id"] for row in findings.gather(run, [6, 1]).compared] == [1, 6]
    assert "no such trial" in segfront("report", tmp_path, "--trial", 99, status=2).stderr


def test_stratum_scores_are_validation_means_with_the_hardest_first(tmp_path):
    def scored(row):
        species = int(row["image"][-8:-4]) % 3  # Oak, pine, cherry.
        return row | {"trial_id": 0, "iou": [0.5, 0.25, 0.75][species] * (row["split"] == "val")}

    images = load_run(write_run(tmp_path / "full")).images.slice(0, 20).to_pylist()
    run = run_of(tmp_path / "run", {})
    edit(run.path, "split", lambda _: load_run(tmp_path / "full").split.to_pylist())
    edit(run.path, "images", lambda _: list(map(scored, images)))
    lines = stratum_tables(findings.gather(load_run(run.path)))[0]["lines"]
    assert [(line["name"], line["images"], line["scores"]) for line in lines] == [
        ("pine", 4, [0.25]),
        ("oak", 3, [0.5]),
        ("cherry", 3, [0.75]),
    ]


def test_charts_of_a_large_run_sample_other_trials_but_keep_the_whole_front(tmp_path):
    found = findings.gather(load_run(write_run(tmp_path, trials=300, pairs=5)))
    others, count = charts.other_trials(found, 50)
    traces = {trace["name"]: trace for trace in charts.quality_charts(found, others)[0]["data"]}
    assert traces["Front"]["y"] == found.run.pareto["val_iou"].to_pylist()
    assert len({row["trial_id"] for row in others} - set(ids(found.run.pareto))) == 50 < count
