from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

from spaces.data_options import DataOptions
from spaces.errors import UserError
from tests.trainables.data.sets import load, notes, save, tree, write
from trainables.data.pairs import Diagnostics, Pair
from trainables.data.splits.assignment import assign_folds, assign_splits

SPECIES = [173, 142, 132, 131, 115, 106, 102, 101, 100, 100, 96, 95, 92]  # Urban Street Tree's.


def pair(number, **fields):
    return Pair(f"{number}.jpg", Path(), Path(), **fields)


def split(pairs, **options):
    return assign_splits(pairs, DataOptions(**options), Diagnostics())


def sides(pairs, key, side=lambda pair: pair.split):
    found = defaultdict(set)
    for entry in pairs:
        found[key(entry)].add(side(entry))
    return found.values()


@pytest.mark.parametrize("seed", range(3))
def test_split_is_exact_and_stratified_with_duplicates_on_one_side(seed):
    strata = [str(kind) for kind, count in enumerate(SPECIES) for _ in range(count)]
    pairs = [
        pair(n, stratum=s, identity=str(n // 2 if n < 20 else n)) for n, s in enumerate(strata)
    ]
    pairs = split(pairs, seed=seed)
    assert Counter(p.split for p in pairs) == {"train": 891, "val": 297, "test": 297}
    assert all(len(found) == 1 for found in sides(pairs, lambda p: p.identity))
    for (stratum, name), count in Counter((p.stratum, p.split) for p in pairs).items():
        assert abs(count - SPECIES[int(stratum)] * (0.6 if name == "train" else 0.2)) < 1.5


@pytest.mark.parametrize("seed", range(20))
def test_groups_and_copies_never_straddle_a_split_or_a_fold(seed):
    rng = np.random.default_rng(seed)
    pairs = [
        pair(
            n,
            stratum=str(rng.integers(3)),
            group=str(rng.geometric(0.06)),
            identity=str(rng.integers(2000)),
        )
        for n in range(rng.integers(20, 120))
    ]
    pairs = split(pairs, seed=seed)
    folds = dict(zip(pairs, assign_folds(pairs, 3, seed), strict=True))
    assert {p.split for p in pairs} == {"train", "val", "test"}
    assert {folds[p] for p in pairs if p.split != "test"} == {0, 1, 2}
    assert {folds[p] for p in pairs if p.split == "test"} == {None}
    for key in (lambda p: p.group, lambda p: p.identity):
        assert all(len(found) == 1 for found in sides(pairs, key, lambda p: (p.split, folds[p])))


def test_too_few_groups_are_refused():
    with pytest.raises(UserError, match="2 are independent"):
        split([pair(n, group=str(n % 2)) for n in range(30)])


def test_split_follows_the_seed_and_not_the_location(tmp_path):
    here = load(write(tmp_path / "here", indices=range(20)))
    there = load(write(tmp_path / "train/there", indices=range(19, -1, -1)))
    assert here.fingerprint == there.fingerprint
    assert list(load(tmp_path / "here", seed=1).indices("test")) != list(here.indices("test"))
    assert len(load(tmp_path / "here", split="70,15,15").indices("train")) == 14


@pytest.mark.parametrize("shares", ["60,40", "60,20,10", "80,20,0", "a,b,c", "nan,1,1"])
def test_bad_shares_are_refused(shares):
    with pytest.raises(UserError, match="three positive shares"):
        DataOptions(split=shares)


def test_a_presets_pattern_gives_way_but_a_flag_does_not(tmp_path):
    pattern = "^(.*?)_branch"
    write(tmp_path / "plain")
    assert "does not apply" in notes(load(tmp_path / "plain", prefer_stratify_by=pattern))
    with pytest.raises(UserError, match="matches no photo's name"):
        load(tmp_path / "plain", stratify_by=pattern)
    for start, name in ((0, "Oak"), (5, "Elm")):
        write(
            tmp_path / "named",
            f"images/{name}_branch_{{}}.png",
            f"marks/{name}_branch_{{}}.png",
            range(start, start + 5),
        )
    pairs = load(tmp_path / "named", prefer_stratify_by=pattern).pairs
    assert sorted(p.stratum for p in pairs if p.split == "test") == ["Elm", "Oak"]


def test_numbered_families_of_names_are_strata_by_default(tmp_path):
    for name, indices in (("Ginkgo biloba", range(15)), ("Platanus", range(15, 25))):
        write(
            tmp_path,
            f"images/{name}_branch_1 ({{}}).png",
            f"marks/{name}_branch_1 ({{}}).png",
            indices,
        )
    tested = Counter(pair.stratum for pair in load(tmp_path).pairs if pair.split == "test")
    assert tested == {"Ginkgo biloba_branch": 3, "Platanus_branch": 2}
    assert {pair.stratum for pair in load(tmp_path, stratify_by="none").pairs} == {""}


def test_a_photo_saved_again_losslessly_stays_with_its_original(tmp_path):
    write(tmp_path)
    write(tmp_path, "images/copy{}.bmp", "masks/copy{}.png")
    pairs = load(tmp_path).pairs
    assert [pair.split for pair in pairs[:6]] == [pair.split for pair in pairs[6:]]


def test_roboflow_copies_of_a_photo_stay_together(tmp_path):
    for number in range(12):
        name = f"train/{number // 3}_jpg.rf.{number:032x}"
        write(tmp_path, f"{name}.jpg", f"{name}_mask.png", [number])
    assert [len(found) for found in sides(load(tmp_path).pairs, lambda p: p.name[0])] == [1] * 4


def test_a_round_field_of_view_does_not_make_photos_alike(tmp_path):
    field = cv2.circle(np.zeros((64, 48), np.uint8), (24, 32), 22, 1, -1)[..., None]
    for index in range(12):
        save(tmp_path / f"images/t{index}.png", (tree(index)[0] // 4 + 150) * field)
    assert "Near-duplicate" not in notes(load(write(tmp_path, images=None, indices=range(12))))
