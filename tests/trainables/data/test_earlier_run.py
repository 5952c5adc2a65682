"""A run that version 0.1 began keeps what that version made of its data."""

import numpy as np
import pytest

from spaces.data_options import DataOptions
from spaces.errors import UserError
from tests.trainables.data.forms import write_tiff
from tests.trainables.data.sets import masks_of, save, tree, write
from trainables.data.cache.build import Cache
from trainables.data.dataset import load_dataset
from trainables.data.earlier_run import EarlierRun
from trainables.data.labels.reading import MaskReading

STORED = {
    "foreground": [],
    "ignore": ["255"],
    "by_index": False,
    "threshold": 1,
    "clean_values": [],
}
SIDES = ["train", "val", "test"] * 4


@pytest.fixture
def earlier(tmp_path):
    """Tiles of six slabs on all sides: dark 16-bit photos, two classes, 255, and nodata at 3."""
    rows = []
    for index, split in enumerate(SIDES):
        name, (photo, mask) = f"slab{index // 2}_{index}", tree(index)
        save(image := tmp_path / f"old/images/{name}.png", photo[..., 1].astype(np.uint16))
        values = mask.astype(np.uint8)
        values[:3] = [[2], [3], [255]]
        write_tiff(path := tmp_path / f"old/masks/{name}.tif", values, nodata=3)
        rows.append({"image": image, "mask": path, "name": image.name, "split": split})
    return EarlierRun(
        MaskReading.from_dict(STORED), [row | {"stratum": "", "group": ""} for row in rows]
    )


def test_it_keeps_its_pairs_split_masks_and_brightness_where_the_data_has_moved(tmp_path, earlier):
    root = write((tmp_path / "old").rename(tmp_path / "new"), "images/t{}.heic")
    dataset = load_dataset(DataOptions(root), earlier)
    assert [pair.split for pair in dataset.pairs] == SIDES
    assert dataset.reading.to_dict() == STORED
    foreground, ignored = masks_of(dataset)[0]
    assert foreground[:2].all() and ignored.any(axis=1).nonzero() == ([2],)
    photos = Cache(dataset, None).build([1.0]).arrays.images(1.0)
    assert dataset.intensity is None
    np.testing.assert_array_equal(photos[0][..., 0], tree(0)[0][..., 1])


def test_options_that_ask_for_another_reading_get_it(tmp_path, earlier):
    assert load_dataset(DataOptions(tmp_path / "old", foreground=2), earlier).reading.chosen == (
        "2",
    )
    with pytest.raises(UserError, match="more than one class"):
        load_dataset(DataOptions(tmp_path / "old"))
