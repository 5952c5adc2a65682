from collections import defaultdict
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest

from spaces.errors import UserError
from tests.trainables.data.sets import grey, load, notes, save, tree, write
from trainables.data.pairs import Pair
from trainables.data.splits.sources import shared_sources

# Each with a source s, and a place a, b within it.
NAMES = [
    lambda s, a, b: f"_{256 * a}_{256 * b}_20210531_{17290 + s}",
    lambda s, a, b: f"DJI_{315 + s:04}_({3 * a + b + 1})",
    lambda s, a, b: f"site_T{s:02}_L{a:02}_2020.06.{10 + b}",
    lambda s, a, b: f"20160222_08{s}011_{640 * a + 1}_{360 * b + 1}",
    lambda s, a, b: f"slab{'ABCDEFGH'[s]}_{a}_{b}",
    lambda s, a, b: f"{a + 1}_{b + 1}_scene{s}",
    lambda s, a, b: f"frame{3 * a + b:04}_video{s}",
    lambda s, a, b: f"{'abcdefgh'[s]}oak_tile_{3 * a + b}",
    lambda s, a, b: f"x{100 * a}_y{100 * b}_plot{s}",
    lambda s, a, b: f"p{s:02}{'LRX'[a]}{b}",
    lambda s, a, b: f"clip{s}/{3 * a + b:05}",
    lambda s, a, b: f"scan_{s}_{3 * a + b}",
]


def sources_of(names):
    pairs = [Pair(f"{name}.jpg", Path(), Path(), folder=name.rpartition("/")[0]) for name in names]
    return shared_sources(pairs, range(len(pairs)))


def sets_of(keys):
    places = defaultdict(set)
    for place, key in enumerate(keys):
        places[key].add(place)
    return sorted(map(sorted, places.values()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_names_give_their_source_whichever_tiles_were_kept(name, seed):
    rng = np.random.default_rng(seed)
    kept = [place for place in product(range(8), range(3), range(3)) if rng.random() < 0.7]
    assert sets_of(sources_of([name(*place) for place in kept])[0]) == sets_of(
        s for s, _, _ in kept
    )


@pytest.mark.parametrize(
    "names",
    [
        [f"tree_{n:04}" for n in range(40)],
        [f"{species}_branch_1 ({n})" for species in "ABCDEFGH" for n in range(9)],
        [f"IMG_20210531_{n:06}" for n in range(40)],
        [np.random.default_rng(n).bytes(16).hex() for n in range(200)],
    ],
)
def test_counters_species_and_hashes_are_no_sources(names):
    assert not any(sources_of(names)[0])


def test_tiles_of_a_source_stay_together_and_the_run_says_so(tmp_path):
    for n in range(24):
        write(tmp_path, f"images/DJI_{n // 4}_({n}).png", f"masks/DJI_{n // 4}_({n}).png", [n])

    def parted(dataset):
        return len({(pair.name[:5], pair.split) for pair in dataset.pairs}) - 6

    assert parted(load(tmp_path)) == 0 < parted(load(tmp_path, group_by="none"))
    assert "grouped by the source that their names share: 'dji_0' (4)" in notes(load(tmp_path))


def test_too_few_sources_are_pointed_out_and_stop_nothing(tmp_path):
    for n in range(12):
        write(tmp_path, f"images/slab{n % 2}_{n}.png", f"masks/slab{n % 2}_{n}.png", [n])
    assert "too few to keep each on one side" in notes(load(tmp_path))


def save_again(root, name, index, scale, contrast=1):
    photo, mask = tree(index)
    size = round(48 * scale), round(64 * scale)
    faded = (photo * contrast + 100 * (1 - contrast)).astype(np.uint8)
    save(root / name.format("images", "jpg"), cv2.resize(faded, size), quality=85)
    save(root / name.format("masks", "png"), cv2.resize(grey(mask), size, interpolation=0))


@pytest.mark.parametrize("seed", range(3))
def test_no_resized_copy_is_on_another_side(tmp_path, seed):
    rng = np.random.default_rng(seed)
    write(tmp_path, "images/t{:02}.png", "masks/t{:02}.png", range(20))
    for index in range(20):
        save_again(
            tmp_path, f"{{}}/u{index:02}.{{}}", index, rng.uniform(0.8, 3), rng.uniform(0.3, 1)
        )
    splits = [pair.split for pair in load(tmp_path, seed=seed).pairs]
    assert splits[:20] == splits[20:]
    assert "Near-duplicate photos in different splits" in notes(load(tmp_path, group_by="none"))


def test_frames_of_a_fixed_camera_can_still_be_split(tmp_path):
    for index in range(10):
        photo = tree(0 if index < 7 else index)[0].copy()
        photo[index, 0] -= 1
        save(tmp_path / f"images/t{index}.png", photo)
    dataset = load(write(tmp_path, images=None, indices=range(10)))
    assert len(dataset.indices("train")) == 6
    assert "Near-duplicate photos in different splits" in notes(dataset)


def test_a_published_test_part_stays_whole_and_loses_its_copies_in_training(tmp_path):
    write(tmp_path, "train/images/{}.png", "train/masks/{}.png", range(8))
    write(tmp_path, "test/images/{}.png", "test/masks/{}.png", [0, 9])
    save_again(tmp_path, "test/{}/large.{}", 1, 2)
    dataset = load(tmp_path)
    assert len(dataset.indices("test")) == 3
    assert [pair.image.stem for pair in dataset.pairs if pair.split != "test"] == list("234567")
    assert "train/images/1.png (train) = test/images/large.jpg (test)" in notes(dataset)


def test_a_training_part_of_nothing_but_copies_asks_for_a_new_split(tmp_path):
    for split in ("train", "test"):
        write(tmp_path, f"{split}/images/{{}}.png", f"{split}/masks/{{}}.png")
    with pytest.raises(UserError, match="--resplit"):
        load(tmp_path)


def test_no_marble_slab_is_on_both_sides(real_data):
    pairs = load(real_data / "marble").pairs
    placed = {(pair.name.split("_", 3)[3][:14], pair.split) for pair in pairs}
    assert len(placed) == len(dict(placed))
