"""The graph's resizing against OpenCV's, which validation and `predict` use."""

import numpy as np
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from skimage import data

from trainables.data.photos.resize import Pyramid, to_grid
from trainables.inference.export.resizing import to_mask, to_network
from trainables.inference.export.whole_photo import Form

PHOTO = data.astronaut()
SIDES, BANDS = st.integers(1, 400), st.integers(1, 5)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(SIDES, SIDES, st.sampled_from([32, 96]) | st.floats(0.05, 2), st.booleans(), BANDS)
@example(400, 300, 0.5, True, 3)
@example(138, 279, 32, True, 2)
@example(384, 256, 32, False, 1)
def test_the_network_sees_a_photo_as_in_validation(height, width, size, uint8, bands):
    photo = np.ascontiguousarray(PHOTO[100 : 100 + height, 100 : 100 + width])
    image = torch.tensor(Form((height, width), uint8=uint8).image(photo))
    seen = to_network(image, size, bands)[0].permute(1, 2, 0).numpy() * 255
    expected = Pyramid(photo).photo(size)
    assert seen.shape == expected.shape
    # On the way to a square, the graph rounds once where OpenCV does after each halving.
    assert np.abs(seen - expected).max() < (2.01 if isinstance(size, int) else 1.01)
    assert expected.size < 1000 or abs((seen - expected).mean()) < 0.3


@settings(max_examples=30, deadline=None, derandomize=True)
@given(SIDES, SIDES, SIDES, SIDES, BANDS)
def test_a_mask_of_bytes_is_that_of_the_resized_logits(height, width, high, wide, bands):
    logits = np.random.default_rng(0).normal(size=(high, wide)).astype(np.float32)
    image = torch.zeros(height, width, 3, dtype=torch.uint8)
    mask = to_mask(torch.tensor(logits), image, 0.3, bands).numpy()
    expected = to_grid(logits, (height, width))
    clear = np.abs(expected - 0.3) > 1e-3
    assert np.array_equal(mask[clear], 255 * (expected > 0.3)[clear])
