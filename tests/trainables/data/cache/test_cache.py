import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest

from spaces.data_options import DataOptions
from spaces.errors import UserError
from tests.trainables.data.sets import arrays_of, grey, load, save, tree, write
from trainables.data.cache import store
from trainables.data.cache.build import Cache
from trainables.data.dataset import load_dataset
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.resize import Pyramid

BUILD = """
import os, sys
from spaces.data_options import DataOptions
from trainables.data import dataset
from trainables.data.cache import build
if sys.argv[2] == "die":
    build.Pyramid = lambda pixels: os._exit(9)
cache = build.Cache(dataset.load_dataset(DataOptions(sys.argv[1])), None).build([32])
"""


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path / "cache"))
    for path in write(tmp_path / "data").glob("*/*"):
        os.utime(path, (1e9, 1e9))
    return tmp_path / "data"


@pytest.fixture
def opened(monkeypatch):
    """How often each image is opened. Hashing takes one, the checks one, and caching one."""
    counts, real = Counter(), Path.open

    def counting(path, *args, **kwargs):
        if path.suffix == ".png":
            counts[f"{path.parent.name}/{path.name}"] += 1
        return real(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", counting)
    return counts


def build(data, sizes=(16, 32, 0.5), **options):
    return Cache(load_dataset(DataOptions(data, **options)), 40).build(sizes).arrays


def cached(tmp_path, kind="rgb"):
    return sorted(path.name.split("-")[1] for path in tmp_path.glob(f"cache/*/{kind}-*.u8"))


def test_a_cold_start_decodes_each_file_once_for_all_sizes_and_a_warm_one_opens_none(data, opened):
    arrays = build(data)
    assert len(opened) == 12
    assert {(name[0], times) for name, times in opened.items()} == {("i", 3), ("m", 2)}
    opened.clear()
    assert build(data) == arrays
    assert build(data, foreground=0).masks(16)[..., 0].mean() > 128
    assert not opened


def test_a_moved_data_set_is_hashed_but_not_decoded(data, opened):
    arrays = build(data)
    opened.clear()
    assert build(data.rename(data.with_name("moved"))) == arrays
    assert set(opened.values()) == {1}


def test_only_an_edited_file_is_decoded_again(data, opened):
    before = build(data)
    save(data / "images/t1.png", tree(11)[0])
    save(data / "masks/t2.png", grey(tree(12)[1]))
    opened.clear()
    after = build(data)
    assert opened == {"images/t1.png": 3, "masks/t2.png": 2}
    np.testing.assert_array_equal(
        after.images(32)[1], Pyramid(read_photo(data / "images/t1.png")).photo(32)
    )
    assert np.flatnonzero((after.images(32) != before.images(32)).any(axis=(1, 2, 3))) == [1]
    assert np.flatnonzero((after.masks(32) != before.masks(32)).any(axis=(1, 2, 3))) == [2]


def test_an_edit_that_keeps_size_and_date_is_noticed(data):
    (data / "images/t0.png").unlink()
    contents = []
    for index in (0, 10):
        save(data / "images/t0.bmp", tree(index)[0])
        os.utime(data / "images/t0.bmp", (1e9, 1e9))
        contents.append(load(data).contents["t0.bmp"])
    assert contents[0] != contents[1]


def test_a_file_edited_after_the_checks_is_not_cached_under_its_old_content(data):
    dataset = load(data)
    save(data / "images/t1.png", tree(11)[0])
    with pytest.raises(UserError, match="changed while"):
        Cache(dataset, None).build([32])


def test_killed_concurrent_and_cut_builds_leave_nothing_corrupt(data, tmp_path, monkeypatch):
    def start(mode):
        return subprocess.Popen([sys.executable, "-c", BUILD, data, mode])

    assert start("die").wait() == 9
    assert [process.wait() for process in [start("live"), start("live")]] == [0, 0]
    survived = [np.array(array) for array in arrays_of(data)]
    for path in tmp_path.glob("cache/*/*.u8"):
        path.write_bytes(path.read_bytes()[:-1])
    repaired = arrays_of(data)
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path / "fresh"))
    for first, second, expected in zip(survived, repaired, arrays_of(data), strict=True):
        np.testing.assert_array_equal(first, expected)
        np.testing.assert_array_equal(second, expected)


def test_mixed_sizes_keep_their_own_grid_and_their_coverage(data):
    mask = cv2.resize(grey(tree(0)[1]), (100, 30), interpolation=cv2.INTER_NEAREST)
    save(data / "images/t0.png", cv2.resize(tree(0)[0], (100, 30)))
    save(data / "masks/t0.png", mask)
    arrays = build(data)
    expected = cv2.resize(mask / 255, (40, 12), interpolation=cv2.INTER_AREA) > 0.5
    np.testing.assert_array_equal(arrays.truth(0)[0], expected)
    assert arrays.truth(1)[0].shape == (40, 30) and arrays.truth(1)[1] is None
    assert arrays.masks(16)[0, ..., 0].mean() == pytest.approx(mask.mean(), abs=0.5)
    half = cv2.resize(read_photo(data / "images/t0.png"), (50, 15), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(arrays.images(0.5)[0], half)
    assert arrays.images(0.5)[1].shape[:2] == arrays.masks(0.5)[1].shape[:2] != (15, 50)
    rows, columns = (arrays.points()[0] / 2**16 * mask.shape).astype(int).T
    assert mask[rows, columns].all()


def test_the_listed_files_are_all_that_another_node_needs(data, tmp_path, monkeypatch):
    arrays = build(data)
    expected = arrays.images(16), arrays.masks(16), arrays.truth(5)[0]
    for name in arrays.files(16):
        (tmp_path / "node" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "cache" / name, tmp_path / "node" / name)
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path / "node"))
    sent = pickle.loads(pickle.dumps(arrays))
    for found, wanted in zip(
        (sent.images(16), sent.masks(16), sent.truth(5)[0]), expected, strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_arrays_larger_than_the_memory_are_built_and_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "data", indices=range(240))
    script = BUILD.replace("[32]", "[1024]")
    script += "assert all(row.any() for row in cache.arrays.images(1024))"
    capped = 'ulimit -d 600000; OPENBLAS_NUM_THREADS=1 exec "$0" -c "$1" "$2" live'
    subprocess.run(["sh", "-c", capped, sys.executable, script, tmp_path / "data"], check=True)
    assert sum(path.stat().st_size for path in tmp_path.glob("cache/*/*.u8")) > 1.5 * 600e6
    shutil.rmtree(tmp_path / "cache")


def test_arrays_that_cannot_fit_the_disk_are_refused_before_decoding(data):
    with pytest.raises(UserError, match="SEGFRONT_CACHE"):
        build(data, [10_000_000])


def test_the_least_recently_used_arrays_are_evicted_but_none_in_use(data, tmp_path, monkeypatch):
    in_use = Cache(load(data), 40).build([200])
    for side in (201, 202, 201):
        build(data, [side])
    monkeypatch.setenv("SEGFRONT_CACHE_GB", str(3.2 * 6 * 4 * 200**2 / 1e9))
    build(data, [203])
    assert cached(tmp_path) == ["200", "201", "203"]
    monkeypatch.setenv("SEGFRONT_CACHE_GB", "0")
    build(data, [204])
    assert cached(tmp_path) == cached(tmp_path, "cover") == ["200", "204"]
    in_use.close()
    assert not cached(tmp_path)
    assert build(data, [202]).images(202).any()


def test_a_full_disk_is_cleared_of_unused_arrays_before_a_build_is_refused(
    data, tmp_path, monkeypatch
):
    def free():
        return 1.5e6 - sum(path.stat().st_size for path in tmp_path.glob("cache/*/*.u8"))

    monkeypatch.setattr(store, "_free_bytes", free)
    build(data, [200])
    in_use = Cache(load(data), 40).build([201])
    assert cached(tmp_path) == ["201"]
    with pytest.raises(UserError, match="GB free"):
        build(data, [202])
    assert in_use.arrays.images(201).any()


def test_a_limit_that_is_no_number_is_named(data, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE_GB", "lots")
    with pytest.raises(UserError, match="SEGFRONT_CACHE_GB is 'lots'"):
        build(data)


def test_a_pickled_copy_of_pins_closes_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path))
    (tmp_path / "array").write_bytes(b"1")
    pins = store.Pins()
    assert pins.missing({"array": 1}) == {}
    (descriptor,) = pins._locked.values()
    pickle.loads(pickle.dumps(pins)).close()
    assert os.fstat(descriptor).st_size == 1
