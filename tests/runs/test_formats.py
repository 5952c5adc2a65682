"""Run folders as released versions wrote them in mid-search, each with its data."""

import shutil
from pathlib import Path

import pytest

from search import UserError, load_model, load_run, run
from search.config.request import read_request
from search.results.formats import FORMAT_VERSION
from tests.search.driver.in_process import Search

FOLDERS = [Path(__file__).with_name(f"format-{n}") for n in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def kept(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "kept")


def resume(kept, trials):
    return run(
        kept / "data", space=kept / "space.yaml", out=kept / "run", trials=trials, quiet=True
    )


def test_a_kept_run_opens_answers_queries_and_predicts(kept):
    opened = load_run(kept / "run")
    means = opened.query(
        """SELECT trial_id, avg(iou) AS mean, any_value(val_iou) AS stored
        FROM images JOIN pareto USING (trial_id) WHERE split = 'val' GROUP BY ALL"""
    )
    assert len(means) == len(opened.pareto) > 0
    assert means["mean"].to_pylist() == pytest.approx(means["stored"].to_pylist())
    for trial_id in opened.pareto["trial_id"].to_pylist():
        mask = load_model(opened, trial_id).mask(kept / "data" / "images" / "tree_0000.png")
        assert mask.shape == (48, 48)


def test_a_kept_run_resumes_and_extends_with_its_results_whole(kept):
    before = load_run(kept / "run").trials.to_pylist()
    assert {"running", "completed"} <= {row["status"] for row in before}
    after = resume(kept, len(before) + 1).trials.to_pylist()
    assert len(after) == len(before) + 1
    assert {row["status"] for row in after} <= {"completed", "stopped"}
    for old, new in zip(before, after, strict=False):
        if old["status"] == "completed":  # A trial without a stored reason gains one.
            assert new["reason"] and (old | {"reason": new["reason"]}).items() <= new.items()


def test_a_newer_format_gets_a_clear_message_and_is_left_alone(kept):
    description = kept / "run" / "run.yaml"
    description.write_text(f"format_version: {FORMAT_VERSION + 1}\n")
    with pytest.raises(UserError, match="Upgrade segfront"):
        resume(kept, 9)
    assert description.read_text() == f"format_version: {FORMAT_VERSION + 1}\n"


def test_a_kept_run_that_lost_its_table_of_pairs_writes_the_same_anew(kept):
    columns = ["name", "split", "stratum", "group"]
    before = load_run(kept / "run").split.select(columns)
    (kept / "run" / "split.parquet").unlink()
    request = read_request({"data": kept / "data", "out": kept / "run"})
    assert Search.of(request).go(rungs=0).split.select(columns) == before
