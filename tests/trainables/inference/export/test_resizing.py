"""The graph's resizing against OpenCV's, which validation and `predict` use."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from trainables.data.photos.resize import Pyramid, to_grid
from trainables.inference.export.resizing import to_mask, to_network
from trainables.inference.export.whole_photo import Form

PHOTO = data.astronaut()
SIDES, BANDS = st.integers(1, 400), st.integers(1, 5)


@pytest.mark.parametrize("size", [32, 96, 0.1, 0.25, 0.37, 0.5, 1.0, 1.4])
def test_the_network_sees_a_photo_as_in_validation(size):
    random, shares = np.random.default_rng(0), []
    for shape in [(384, 256), (138, 279), (1, 50), *random.integers(1, 400, (9, 2)).tolist()]:
        photo = np.ascontiguousarray(PHOTO[100 : 100 + shape[0], 100 : 100 + shape[1]])
        uint8, fixed, bands = random.integers([2, 2, 5]).tolist()
        image = torch.tensor(Form(shape, uint8=uint8).image(photo))
        seen = to_network(image, size, bands + 1, fixed)[0].permute(1, 2, 0).numpy() * 255
        expected = Pyramid(photo).photo(size)
        assert seen.shape == expected.shape and np.abs(seen - expected).max() < 1.01
        shares.append(np.mean(seen.round() != expected))
    assert np.mean(shares) < 0.01


@settings(max_examples=30, deadline=None, derandomize=True)
@given(SIDES, SIDES, SIDES, SIDES, BANDS)
def test_a_mask_of_bytes_is_that_of_the_resized_logits(height, width, high, wide, bands):
    logits = np.random.default_rng(0).normal(size=(high, wide)).astype(np.float32)
    image = torch.zeros(height, width, 3, dtype=torch.uint8)
    mask = to_mask(torch.tensor(logits), image, 0.3, bands).numpy()
    expected = to_grid(logits, (height, width))
    clear = np.abs(expected - 0.3) > 1e-3
    assert np.array_equal(mask[clear], 255 * (expected > 0.3)[clear])
