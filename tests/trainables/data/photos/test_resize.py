import numpy as np
import pytest
import torch

from trainables.data.photos.resize import to_grid


@pytest.mark.parametrize("size", [(32, 32), (75, 41), (16, 16), (9, 200)])
def test_logits_are_resized_as_an_exported_models_users_would(size):
    logits = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    resized = torch.nn.functional.interpolate(
        torch.from_numpy(logits)[None, None], size, mode="bilinear"
    )
    np.testing.assert_allclose(to_grid(logits, size), resized[0, 0], atol=1e-4)
