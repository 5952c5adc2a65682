import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from search.cli.main import main
from spaces.data_options import DataOptions
from trainables.data.dataset import load_dataset
from trainables.inference.label import label_photo, two_means_cut


def crown(seed, side=64):
    """A green disk, half in shade, against sky and a black corner; and where the disk is."""
    random = np.random.default_rng(seed)
    y, x = np.indices((side, side)) / side
    foliage = np.hypot(y - 0.5, x - random.uniform(0.4, 0.6)) < 0.3
    photo = np.where(foliage[..., None], [70, 150, 50], [150, 180, 230])
    photo = photo * np.where(x < 0.5, 0.4, 1)[..., None] + random.normal(0, 2, photo.shape)
    photo[:5, :5] = 0
    return photo.astype(np.uint8), foliage


@pytest.mark.parametrize("side", [64, 400])
def test_foliage_is_found_in_sun_and_shade(side):
    photo, foliage = crown(0, side)
    assert np.array_equal(label_photo(photo, seed=0), foliage)


@pytest.mark.parametrize("seed", range(10))
def test_no_other_cut_has_a_smaller_sum_of_squares(seed):
    values = np.random.default_rng(seed).gamma(1, size=60).round(1)

    def squares(cut):
        return sum(part.var() * len(part) for part in (values[values <= cut], values[values > cut]))

    best = min(map(squares, np.unique(values)[:-1]))
    assert squares(two_means_cut(values)) == pytest.approx(best)


def test_a_photo_without_colour_has_no_foliage():
    greys = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    assert not label_photo(greys, seed=0).any()


def test_the_seed_decides_the_mask_of_a_large_photo():
    photo = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    assert np.array_equal(label_photo(photo, 1), label_photo(photo, 1))
    assert not np.array_equal(label_photo(photo, 1), label_photo(photo, 2))


def test_labelled_photos_less_the_masks_thrown_out_are_a_data_set(tmp_path):
    images, masks = tmp_path / "images", tmp_path / "masks"
    images.mkdir()
    for seed in range(13):
        Image.fromarray(crown(seed)[0]).save(images / f"{seed}.png")
    arguments = ["label", str(images), "--out", str(masks)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert np.array_equal(Image.open(masks / "7.png"), 255 * crown(7)[1])
    assert sorted(path.name for path in masks.glob("previews/*")) == [
        "sheet-0001.jpg",
        "sheet-0002.jpg",
    ]

    (masks / "3.png").unlink()
    assert len(load_dataset(DataOptions(data=tmp_path)).pairs) == 12

    Image.fromarray(crown(5)[1]).save(masks / "5.png")
    corrected = (masks / "5.png").read_bytes()
    again = CliRunner().invoke(main, arguments)
    assert again.exit_code == 2
    assert "would overwrite" in again.stderr
    assert (masks / "5.png").read_bytes() == corrected
