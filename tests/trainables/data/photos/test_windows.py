import numpy as np

from spaces.candidate import resized_shape
from trainables.data.photos.resize import Pyramid, to_grid
from trainables.data.photos.windows import resized, windows_of


def pieced(pixels, shape, averaging, side):
    read = resized(pixels.__getitem__, pixels.shape[:2], shape, averaging)
    whole = np.full(shape + pixels.shape[2:], np.nan)
    for window in windows_of(shape, side):
        whole[window] = read(window)
    return whole


def test_windows_add_up_to_the_resized_whole(monkeypatch):
    monkeypatch.setattr("trainables.data.photos.windows._BAND_PIXELS", 500)
    random = np.random.default_rng(0)
    for scale in [1.0, 0.5, *random.uniform(0.05, 1, 12), *random.uniform(1, 2, 6)]:
        photo = random.integers(0, 256, (*random.integers(1, 80, 2), 3), np.uint8)
        shape, side = resized_shape(photo.shape, float(scale)), int(random.integers(15, 40))
        expected = Pyramid(photo).photo(float(scale))
        np.testing.assert_allclose(pieced(photo, shape, True, side), expected, atol=1)
        logits = random.standard_normal(shape, np.float32)
        expected = to_grid(logits, photo.shape[:2])
        np.testing.assert_allclose(pieced(logits, expected.shape, False, side), expected, atol=1e-3)
