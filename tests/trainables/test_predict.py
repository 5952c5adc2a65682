import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from spaces.candidate import Architecture
from spaces.data_options import DataOptions
from spaces.errors import UserError
from trainables.data.cache.build import Cache
from trainables.data.dataset import load_dataset
from trainables.data.demo import draw_tree, write_demo
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.resize import to_grid
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, save_model
from trainables.predict import predict_folder

TREE = draw_tree(96, np.random.default_rng(0))[0][:, :70]


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    """An untrained network whose BatchNorms have seen a photo, so that its masks are not blank."""
    architecture = Architecture("un1", resolution=64, decoder_width=0.0625)
    torch.manual_seed(0)
    model = build_model(architecture, pretrained=False)
    with torch.no_grad():
        for _ in range(30):
            model(torch.from_numpy(TREE[:64, :64] / np.float32(255)).permute(2, 0, 1)[None])
    path = tmp_path_factory.mktemp("model") / "3.safetensors"
    save_model(path, model.state_dict(), ModelCard(architecture, 3))
    loaded = Predictor.load(path)
    return loaded.tuned(threshold=float(np.median(loaded.probabilities(TREE))))


def save(path, pixels=TREE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_an_array_and_trainings_cache_give_the_same_logits(predictor, tmp_path):
    write_demo(tmp_path, 5, 150)
    dataset = load_dataset(DataOptions(data=tmp_path))
    cached = torch.tensor(np.array(Cache(dataset, None).build([64]).arrays.images(64)))
    with torch.no_grad():
        expected = predictor.module(cached.permute(0, 3, 1, 2) / 255)[:, 0].numpy()
    for pair, logits in zip(dataset.pairs, expected, strict=True):
        for photo in (str(pair.image), read_photo(pair.image)):
            np.testing.assert_allclose(
                predictor.logits(photo), to_grid(logits, (150, 150)), atol=1e-4
            )


def test_each_photo_gets_its_own_mask_at_its_own_size(predictor, tmp_path):
    photos = [save(tmp_path / "in" / f"{n}.v2.jpg", TREE[n:, 2 * n :]) for n in range(11)]
    photos.append(save(tmp_path / "in" / "oak" / "0.v2.png", TREE[:1, :1, 0]))
    steps = []
    written = predict_folder(
        predictor, tmp_path / "in", tmp_path / "out", progress=lambda *step: steps.append(step)
    )
    assert steps[-1] == (12, 12)
    assert set(contents(tmp_path / "out")) == set(written.masks.values())
    for photo in photos:
        name = photo.relative_to(tmp_path / "in").with_suffix(".png")
        with Image.open(tmp_path / "out" / name) as mask:
            assert mask.mode == "L"
            assert np.mean(np.asarray(mask) != 255 * predictor.mask(photo)) < 0.001
    assert 0.1 < predictor.mask(photos[0]).mean() < 0.9


def test_a_rotated_photo_gets_an_upright_mask(predictor, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = save(tmp_path / "stored.png", np.rot90(TREE), exif=exif)
    assert np.array_equal(predictor.mask(stored), predictor.mask(TREE))


def test_overlays_and_probabilities_go_in_folders_of_their_own(predictor, tmp_path):
    photo, out = save(tmp_path / "a.png"), tmp_path / "out"
    for _ in range(2):
        written = predict_folder(predictor, photo, out, overlays=True, probabilities=True)
    assert not written.others
    with Image.open(out / "probabilities" / "a.png") as image:
        np.testing.assert_allclose(image, 255 * predictor.probabilities(photo), atol=0.51)
    change = np.abs(read_photo(out / "overlays" / "a.jpg") - TREE.astype(float)).mean(axis=2)
    mask = predictor.mask(photo)
    assert change[mask].mean() > 2 * change[~mask].mean()


def test_scales_average_the_logits_of_each_resolution(predictor):
    ensemble = predictor.tuned(scales=[1, 1.4, 2])
    assert ensemble.sizes == (64, 96, 128)
    alone = [predictor.tuned(scales=[scale]).logits(TREE, (128, 128)) for scale in (1, 1.5, 2)]
    np.testing.assert_allclose(ensemble.logits(TREE, (128, 128)), np.mean(alone, 0), atol=1e-5)


def test_closing_only_adds_and_min_area_only_removes(predictor):
    plain = predictor.mask(TREE)
    closed = predictor.tuned(predictor.threshold, close=2).mask(TREE)
    sifted = predictor.tuned(predictor.threshold, min_area=20).mask(TREE)
    assert sifted.sum() < plain.sum() < closed.sum()
    assert (sifted <= plain).all()
    assert (plain <= closed).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 0.4, "recall": 0.9}, "not both"),
        ({"threshold": float("nan")}, "between 0 and 1"),
        ({"scales": [1, 512]}, "at most 4"),
        ({"scales": []}, "at least one"),
        ({"close": 5000}, "up to 50"),
    ],
)
def test_unusable_settings_are_refused(predictor, settings, message):
    with pytest.raises(UserError, match=message):
        predictor.tuned(**settings)


@pytest.mark.parametrize("photo", [TREE / 255, TREE[..., 0], TREE.transpose(2, 0, 1)])
def test_an_array_that_is_not_an_rgb_photo_is_refused(predictor, photo):
    with pytest.raises(UserError, match="RGB array of uint8"):
        predictor.mask(photo)


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        (["images"], "masks", "would overwrite"),
        (["images"], "link", "would overwrite"),
        (["images"], "images", "holds photos"),
        (["."], "masks", "holds photos"),
        (["images/tree_0000.png"], "images", "would overwrite"),
        (["images"], "images/tree_0000.png", "holds photos|is a file"),
        (["images", "masks"], "new", "would both be written as tree_0000.png"),
        (["images", "TREE_0001.jpg"], "new", "would both be written"),
        (["empty"], "new", "holds no photos"),
        (["absent"], "new", "does not exist"),
    ],
)
def test_nothing_is_written_where_a_file_would_be_lost(predictor, tmp_path, inputs, out, message):
    write_demo(tmp_path, 2, 64)
    save(tmp_path / "TREE_0001.jpg")
    (tmp_path / "link").symlink_to(tmp_path / "masks")
    (tmp_path / "empty").mkdir()
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        predict_folder(predictor, [tmp_path / name for name in inputs], tmp_path / out)
    assert contents(tmp_path) == before


def test_its_own_masks_are_replaced_until_someone_edits_one(predictor, tmp_path):
    save(tmp_path / "a.jpg")
    mask = tmp_path / "out" / "a.png"
    predict_folder(predictor, tmp_path / "a.jpg", mask.parent)
    first = mask.read_bytes()
    written = predict_folder(predictor.tuned(0.999), tmp_path, mask.parent)
    assert list(written.masks.values()) == [mask]
    assert mask.read_bytes() != first

    with Image.open(mask) as image:
        image.verify()
    # An editor may keep the comment while it changes the pixels.
    ending = first[first.index(b"tEXt") - 4 :]
    mask.write_bytes(save(mask, TREE[..., 0]).read_bytes()[:-12] + ending)
    with pytest.raises(UserError, match="would overwrite"):
        predict_folder(predictor, tmp_path / "a.jpg", mask.parent)


def test_a_damaged_photo_is_named_and_the_others_are_done(predictor, tmp_path):
    save(tmp_path / "in" / "b.jpg")
    (tmp_path / "in" / "a.jpg").write_bytes((tmp_path / "in" / "b.jpg").read_bytes()[:900])
    with pytest.raises(UserError, match=r"(?s)1 of 2 photos.*a\.jpg is truncated"):
        predict_folder(predictor, tmp_path / "in", tmp_path / "out")
    assert [path.name for path in contents(tmp_path / "out")] == ["b.png"]


def test_memory_does_not_grow_with_the_number_of_photos(predictor, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.parallel._MOST_THREADS", 1)
    photo = save(tmp_path / "a.jpg", np.tile(TREE, (5, 7, 1)))
    peaks = []
    for count in (8, 64):
        folder = tmp_path / str(count)
        folder.mkdir()
        for number in range(count):
            shutil.copy(photo, folder / f"{number}.jpg")
        tracemalloc.start()
        predict_folder(predictor, folder, folder / "out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def with_intensity(predictor, intensity):
    return replace(predictor, card=replace(predictor.card, intensity=intensity))


def test_deep_photos_are_scaled_as_the_model_was_trained(predictor, tmp_path):
    dark = TREE[..., 1] // 17
    path = save(tmp_path / "dark.png", np.rint(dark * (4095 / 255)).astype(np.uint16))
    np.testing.assert_array_equal(
        with_intensity(predictor, {"integer": (0, 4095)}).logits(path),
        predictor.logits(np.dstack([dark] * 3)),
    )
    # A model of version 0.1 learned from such a frame as if it had 8 bits.
    as_then = np.dstack([np.asarray(Image.open(path))] * 3).astype(np.uint8)
    np.testing.assert_array_equal(predictor.logits(path), predictor.logits(as_then))


def test_photos_deeper_than_the_models_are_scaled_alike(predictor, tmp_path):
    for name, levels in (("dark", TREE[..., 1] // 17), ("bright", TREE[..., 1])):
        save(tmp_path / f"deep/{name}.png", levels * np.uint16(257))
        save(tmp_path / f"plain/{name}.png", levels)
    for name in ("deep", "plain"):
        out = tmp_path / f"from {name}"
        predict_folder(with_intensity(predictor, {}), tmp_path / name, out, probabilities=True)
    deep, plain = (contents(tmp_path / f"from {name}") for name in ("deep", "plain"))
    assert sorted(deep.values()) == sorted(plain.values())


def test_photos_of_phones_get_masks_and_other_files_are_named(predictor, tmp_path, caplog):
    for name in ("a.heic", "b.AVIF", "c.heic", "c.jpg"):
        save(tmp_path / "in" / name)
    for name in ("notes.txt", "raw.dng"):
        (tmp_path / "in" / name).write_text("")
    with caplog.at_level("INFO", "trainables"):
        written = predict_folder(predictor, tmp_path / "in", tmp_path / "out")
    assert [photo.name for photo in written.masks] == ["a.heic", "b.AVIF", "c.jpg"]
    assert all(name in caplog.text for name in ("notes.txt", "raw.dng", "c.heic"))


def test_an_overlay_too_long_for_jpeg_is_a_png(predictor, tmp_path):
    save(tmp_path / "in/strip.png", np.tile(TREE[:2], (1, 1000, 1)))
    predict_folder(predictor, tmp_path / "in", tmp_path / "out", overlays=True)
    assert read_photo(tmp_path / "out/overlays/strip.png").shape == (2, 70_000, 3)
