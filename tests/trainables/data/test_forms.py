"""One scene in every supported form gives the same mask, to a run, the report and `score`."""

import numpy as np
import pytest

from tests.trainables.data.forms import FORMS, scenes
from tests.trainables.data.sets import grey, load, masks_of, notes, save
from trainables.data.labels.detection import read_mask
from trainables.data.pairs import MaskForm
from trainables.data.photos.decoding import read_photo
from trainables.inference.score import score_folders


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_photos_and_masks(tmp_path, form, seed):
    found = list(scenes(seed))
    FORMS[form](tmp_path, found)
    dataset = load(tmp_path)
    assert "Warning" not in notes(dataset)
    for scene, pair, (mask, ignored) in zip(found, dataset.pairs, masks_of(dataset), strict=True):
        np.testing.assert_array_equal(mask, scene.mask)
        np.testing.assert_array_equal(read_photo(pair.image), scene.photo)
        stored = MaskForm.from_json(pair.form.to_json())
        np.testing.assert_array_equal(read_mask(pair.mask, dataset.reading, stored)[0], mask)
        assert not ignored.any()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_can_be_the_truth_of_a_score(tmp_path, form):
    found = list(scenes(7))
    FORMS[form](tmp_path / "data", found)
    pairs = load(tmp_path / "data").pairs
    for scene, pair in zip(found[:4], pairs, strict=False):
        save(tmp_path / "out" / f"{pair.image.stem}.png", grey(scene.mask))
    scores = score_folders(tmp_path / "out", pairs[0].mask.parent, ["iou"])
    assert list(scores.values()) == [{"iou": 1}] * 4
