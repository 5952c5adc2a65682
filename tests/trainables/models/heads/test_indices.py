import numpy as np
import pytest
import torch
from skimage import data, filters

from trainables.models.heads.indices import FORMULAS, VegetationIndex


def table_2(name, photo):
    red, green, blue = np.moveaxis(photo.astype(float), 2, 0)
    r, g, b = np.array([red, green, blue]) / (red + green + blue)
    with np.errstate(all="ignore"):
        vari = np.nan_to_num((green - red) / (green + red - blue), posinf=0, neginf=0)
    return {
        "exg": 2 * g - r - b,
        "exgr": (2 * g - r - b) - (1.4 * r - g),
        "vari": vari.clip(-1, 1),
        "ndi": (green - red) / (green + red),
        "gli": ((green - red) + (green - blue)) / (green + red + green + blue),
    }[name]


def logits_of(name, *photos):
    images = torch.tensor(np.array(photos)).permute(0, 3, 1, 2) / 255
    return VegetationIndex(name)(images)[:, 0].numpy()


@pytest.mark.parametrize("name", FORMULAS)
def test_each_photo_is_cut_at_its_own_otsu_threshold(name):
    photos = [photo[:256, :256].clip(1) for photo in (data.astronaut(), data.coffee())]
    for photo, logits in zip(photos, logits_of(name, *photos), strict=True):
        index = table_2(name, photo)
        # scikit-image gives the middle of the last background bin, and we cut at its end.
        threshold = filters.threshold_otsu(index) + np.ptp(index) / 512
        assert np.mean((logits > 0) != (index > threshold)) < 0.002


@pytest.mark.parametrize("name", FORMULAS)
def test_black_and_zero_denominators_are_finite_and_not_foliage(name):
    colours = [(0, 0, 0), (120, 120, 120), (20, 30, 50), (0, 0, 9), (40, 160, 30)]
    photo = np.repeat(np.array([colours], np.uint8), [9, 9, 1, 1, 9], axis=1)
    logits = logits_of(name, photo)[0, 0]
    assert np.isfinite(logits).all()
    assert (logits[:20] < 0).all()
    assert (logits[20:] > 0).all()


@pytest.mark.parametrize("name", FORMULAS)
def test_photo_without_colour_has_no_foreground(name):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    assert (logits_of(name, grey, 0 * grey) < 0).all()
