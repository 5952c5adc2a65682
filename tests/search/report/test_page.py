import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from benchmarks.synthetic_run import write_run
from search.report import findings
from search.report.page import write_report
from search.report.tables import stratum_tables
from search.results.folder import load_run
from tests.search.report.pages import SCRIPT, text_of
from tests.search.results.runs import edit, edit_info, printed, run_of, segfront


def test_report_without_its_data_has_all_but_the_photos(tmp_path):
    run = load_run(write_run(tmp_path))
    result = segfront("report", tmp_path)
    assert result.stdout.strip() == str(tmp_path / "report.html")
    assert "the baselines cannot be scored" in result.stderr
    assert "There are no pictures" in text_of(tmp_path, "compare")
    assert f"Recommended #{run.pick().trial_id} " in text_of(tmp_path, "summary")
    assert "CUDA out of memory." in text_of(tmp_path, "trials")
    with Image.open(tmp_path / "front.png") as figure:
        assert figure.width > 2000
    pdf = (tmp_path / "front.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_the_page_says_that_it_holds_photos_and_can_leave_out_every_file_name(trained, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "run")
    error = {"status": "failed", "error": f"{trained.split['image'][0]} cannot be read"}
    edit(folder, "trials", lambda rows: [*rows, rows[0] | error | {"trial_id": len(rows)}])
    assert "of your photos, and file names" in segfront("report", folder).stderr
    named = (folder / "report.html").read_text("utf-8")
    assert "of your photos" not in segfront("report", folder, "--no-pictures").stderr
    bare = (folder / "report.html").read_text("utf-8")
    name = trained.split["name"][0].as_py().removeprefix(SCRIPT)
    for private in ("data:image/jpeg;base64,/9j", name):
        assert private in named and private not in bare
    assert "(a file) cannot be read" in bare


def test_a_front_that_loses_to_a_filter_says_so_first_and_in_the_terminal(trained, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "run")
    edit(folder, "trials", lambda rows: [row | {"val_iou": 0.11, "val_cpr": 0.0} for row in rows])
    said = segfront("report", folder, "--no-pictures").stderr
    top = text_of(folder, "summary").split("Default pick, with the doubts above")[0]
    for text in (said, top):
        assert "No model beats the baseline" in text and "CPR is 0 for every model" in text
        assert "Likely cause" in text and "To try" in text


@pytest.mark.parametrize(
    "objectives",
    [
        ["component_error", "ts_iou", "params"],
        *(
            pytest.param(own, marks=pytest.mark.slow)
            for own in (["component_error"], ["gflops"], ["recall", "latency_ms"])
        ),
    ],
)
def test_any_objectives_are_reported_with_an_index_and_an_undefined_metric(
    browser, tmp_path, objectives
):
    index = {"head": "exg", "backbone": "none", "params": 0, "gflops": 1e-4, "latency_ms": 0.1}
    better = {"val_iou": 0.7, "val_recall": 0.7, "val_component_error": 0.1, "val_ts_iou": None}
    run_of(tmp_path, index | {"val_ts_iou": None}, better, pairs=5)
    (tmp_path / "models" / "1.safetensors").touch()
    edit_info(tmp_path, objectives=objectives)
    write_report(load_run(tmp_path), pictures=False)
    with browser.opened(tmp_path) as page:
        assert page.locator("#model h3").text_content().startswith("#1 U-Net")
        assert not page.locator("#volume-plot .trace").count()
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#volume-plot .trace").count()


def test_front_without_weights_is_drawn_but_not_recommended(tmp_path):
    run = run_of(tmp_path, {})
    shutil.rmtree(tmp_path / "models")
    found = findings.gather(run)
    assert (len(found.front), found.pick) == (1, None)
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


@pytest.mark.slow
def test_the_times_that_the_exported_script_writes_reach_pick_and_the_page(trained, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "run")
    segfront("export", folder, "--front", "--out", tmp_path / "front")
    subprocess.run([sys.executable, tmp_path / "front" / "time_models.py"], check=True)
    path = tmp_path / "front" / "latency.json"
    times = json.loads(path.read_text())
    fastest = min(times["models"], key=lambda model: model["latency_ms"])
    row = printed("pick", folder, "--latency", path, "--by", "latency_ms")
    assert all(row[key] == fastest[key] for key in ("trial_id", "latency_ms", "peak_memory_mb"))
    segfront("report", folder, "--latency", path, "--no-pictures")
    assert times["runtime"] in text_of(folder, "device")
