"""What `predict` and the report say of a real run's photos: under folds, and after edits."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from search.report.findings import gather
from search.report.pictures import draw_gallery
from tests.search.driver.in_process import Search
from tests.search.results.runs import segfront
from trainables.training.rung import train_rung

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
INDEX = {"head": "exg"}


def test_under_folds_the_validation_photos_are_those_of_the_saved_model(trees, tmp_path):
    run = Search(tmp_path, trees, INDEX, trials=1, folds=3).go(train_rung)
    for split, folds in (("val", {0}), ("train", {1, 2})):
        said = segfront("predict", run.path, "--split", split, "--out", tmp_path / split).stderr
        expected = {Path(r["image"]).name for r in run.split.to_pylist() if r["fold"] in folds}
        assert {path.name for path in (tmp_path / split).glob("*.png")} == expected
        assert ("was trained on" in said) == (split == "train")


def test_an_edited_mask_is_neither_reproduced_nor_drawn_beside_old_scores(trees, tmp_path):
    data = shutil.copytree(trees, tmp_path / "data")
    run = Search(tmp_path, data, INDEX, trials=1).go(train_rung)
    predict = ("predict", run.path, "--split", "val", "--out", tmp_path / "masks")
    assert "To reproduce" in segfront(*predict).stderr
    name = draw_gallery(gather(run)).photos[0].name
    mask = data / "masks" / name
    Image.fromarray(np.array(Image.open(mask))[::-1]).save(mask)

    said = segfront(*predict).stderr
    assert "To reproduce" not in said and f"edited after the search: {name}" in said
    gallery = draw_gallery(gather(run))
    assert gallery.photos and name not in [photo.name for photo in gallery.photos]
    assert name in gallery.notes[0]
