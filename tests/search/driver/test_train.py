"""`segfront train`, with real training. Ray runs in one test; the others run their rungs here."""

import shutil

import pytest
from PIL import Image

from search import UserError, load_model, load_run
from search.config.request import read_request
from search.config.start import training_request
from search.report.page import write_report
from tests import tiny
from tests.search.driver.in_process import Search
from tests.search.results.runs import printed, segfront
from trainables.data.demo import write_demo
from trainables.training.rung import train_rung

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
SPACE = {"epochs": None, "resolution": None, "head": "twig", "steps": 30, "scale": 0.5, "crop": 32}
SPACE |= {"depth": 3, "optimizer": "muon"}


@pytest.fixture(scope="module")
def source(trees, tmp_path_factory):
    return Search(tmp_path_factory.mktemp("source"), trees, SPACE, trials=1).go(train_rung)


@pytest.fixture(autouse=True)
def short_increments(monkeypatch):
    monkeypatch.setattr("search.config.start.INCREMENT", 10)


def trained(run, out, trials=3, all_data=False, **options):
    options |= {"out": out, "trials": trials, "gpus_per_trial": 0}
    return Search.of(training_request(run, None, all_data, options))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_trains_on_and_leaves_its_run_alone(source, tmp_path):
    before = contents(source.path)
    rows = printed("train", source.path, "--time", "1h", "--trials", 2, "--out", tmp_path / "more")
    result, (began,) = load_run(tmp_path / "more"), source.trials.to_pylist()
    assert contents(source.path) == before
    assert rows[0]["val_iou"] == pytest.approx(began["val_iou"], abs=1e-4)
    assert result.pick().row["val_iou"] >= rows[0]["val_iou"]
    assert (result.path / "report.html").exists()


def test_it_improves_resumes_and_keeps_the_split(source, tmp_path):
    first = trained(source, tmp_path / "more").go(train_rung).trials.to_pylist()
    result = trained(source, tmp_path / "more", trials=5).go(train_rung)
    rows = result.trials.to_pylist()
    assert rows[:3] == first
    assert [row["parent"] for row in rows[:2]] == [None, 0]
    assert (rows[0]["steps"], rows[0]["inherited_steps"]) == (0, 30)
    assert result.pick().row["val_iou"] > rows[0]["val_iou"] + 0.02
    assert result.split == source.split


def test_with_all_data_no_validation_score_is_reported(source, tmp_path):
    search = trained(source, tmp_path / "all", all_data=True)
    result = search.go(train_rung)
    assert len(search.config.task.folds[0].train) == 16
    for table in (result.trials, result.pareto, result.epochs):
        scores = [name for name in table.column_names if name.startswith("val_")]
        assert all(table[name].null_count == len(table) for name in scores)
    assert set(result.split["split"].to_pylist()) == {"train", "test"}
    assert set(result.images["split"].to_pylist()) == {"test"}
    assert load_model(result).card.trial_id == 2 and result.pick().row["test_iou"] > 0
    assert "#2" in write_report(result).read_text()
    assert len(printed("front", result.path)) == 1


def test_new_photos_fine_tune_and_those_it_trained_on_are_never_scored(source, trees, tmp_path):
    write_demo(tmp_path / "next", 20, 96, 7)
    seen = [row["name"] for row in source.pairs() if row["split"] == "train"]
    for kind in ("images", "masks"):
        for name in seen:
            shutil.copy(trees / kind / name, tmp_path / "next" / kind / f"old_{name}")
    options = {"data": tmp_path / "next", "group_by": "none"}
    result = trained(source, tmp_path / "tuned", 2, **options).go(train_rung)
    splits = {row["split"] for row in result.split.to_pylist() if row["name"].startswith("old_")}
    assert splits == {"train"} and len(result.split) == 32
    assert result.trials["parent"].to_pylist() == [None, 0]


def test_a_photo_is_known_after_two_fine_tunings_and_with_another_mask(source, trees, tmp_path):
    write_demo(tmp_path / "next", 8, 96, 7)
    options = {"data": tmp_path / "next", "group_by": "none", "threshold": 0.4}
    between = trained(source, tmp_path / "between", 1, **options).go(train_rung)
    (between.path / "study.db").unlink()
    again = shutil.copytree(trees, tmp_path / "again")
    for path in again.glob("masks/*"):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    search = trained(between, tmp_path / "last", data=again, seed=3, group_by="none")
    seen = {row["name"] for row in source.pairs() if row["split"] == "train"}
    assert {pair.split for pair in search.config.dataset.pairs if pair.name in seen} == {"train"}
    assert any("so they train again" in note for note in search.config.dataset.notes)
    assert search.config.task.threshold == 0.4


def test_a_model_of_format_1_trains_on(tmp_path):
    kept = shutil.copytree(tiny.RUNS / "format-1", tmp_path / "kept")
    space = {"space": kept / "space.yaml", "data": kept / "data", "out": kept / "run", "trials": 4}
    run = Search.of(read_request(space)).go(rungs=0)  # Notes where its data is by now.
    request = training_request(run, 0, False, {"out": tmp_path / "more", "trials": 2})
    assert Search.of(request).go(train_rung).trials["status"].to_pylist() == ["completed"] * 2


def test_mistakes_get_a_clear_error_and_change_nothing(source, tmp_path):
    other = shutil.copytree(source.path, tmp_path / "other")
    before = contents(other)
    for arguments, cause in [
        ([source.path, "--out", other], "holds a different run: a search"),
        ([other, "--out", other], "must lie outside"),
        ([other, "--out", tmp_path / "new", "--trial", 7], "no such trial"),
        ([other, "--out", tmp_path / "new", "--foreground", 1], "goes with --data"),
    ]:
        assert cause in segfront("train", *arguments, "--time", "1m", status=2).stderr
    (other / ".lock").unlink()
    assert contents(other) == before
    shutil.rmtree(other / "models")
    with pytest.raises(UserError, match="No completed trial has weights"):
        trained(load_run(other), tmp_path / "new")
    assert not (tmp_path / "new").exists()
