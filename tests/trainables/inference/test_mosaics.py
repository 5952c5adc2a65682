import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from PIL import Image
from rasterio.control import GroundControlPoint

from spaces.candidate import Architecture
from spaces.errors import UserError
from trainables.data.demo import draw_tree
from trainables.data.photos.decoding import read_photo
from trainables.inference.measure import measure_folders
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard
from trainables.predict import predict_folder

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PHOTO = draw_tree(700, np.random.default_rng(0))[0][:531].clip(1)
SMALL = PHOTO[::4, ::4]
PLACE = {"crs": "EPSG:2193", "transform": rasterio.Affine(0.02, 0.001, 1.5e6, 0.001, -0.02, 5.1e6)}
HAS_DATA = np.tri(*SMALL.shape[:2], 60, bool)


@pytest.fixture(scope="module")
def model():
    twig = Architecture("twig", scale=0.37, depth=3, decoder_width=0.25)
    torch.manual_seed(0)
    module = build_model(twig, pretrained=False)
    with torch.no_grad():
        for _ in range(30):
            module(torch.from_numpy(SMALL[:64, :64] / np.float32(255)).permute(2, 0, 1)[None])
    plain = Predictor(module.eval(), ModelCard(twig, 0, intensity={}), 0.5, (twig.size,))
    threshold = float(np.quantile(plain.probabilities(PHOTO), 0.7))
    return replace(plain, card=replace(plain.card, threshold=threshold)).tuned(tile=64)


@pytest.fixture
def in_windows(monkeypatch):
    for module in ("inference.mosaics", "predict"):
        monkeypatch.setattr(f"trainables.{module}.WHOLE_PIXELS", 0)


def save(path, pixels=SMALL, place=PLACE, mask=None, **options):
    height, width, bands = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, bands, dtype=pixels.dtype, **place, **options
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)
    return path


def predicted(model, path, **options):
    written = predict_folder(model, path, path.parent / "out", **options)
    with rasterio.open(written.masks[path]) as file:
        return file.read(1, masked=True)


def test_every_output_has_the_place_and_the_mask_is_the_photos(model, tmp_path):
    path = save(tmp_path / "a.TIFF")
    mask = predicted(model, path, overlays=True, probabilities=True)
    assert np.mean(mask != 255 * model.mask(path)) < 1e-4
    assert 0.1 < mask.mean() / 255 < 0.9
    outputs = sorted(p for p in (tmp_path / "out").rglob("*") if p.is_file())
    assert [p.relative_to(tmp_path / "out").as_posix() for p in outputs] == [
        "a.tif", "overlays/a.tif", "probabilities/a.tif"
    ]  # fmt: skip
    for output in outputs:
        with rasterio.open(output) as file:
            assert (file.crs, file.transform) == (PLACE["crs"], PLACE["transform"])
    np.testing.assert_allclose(Image.open(outputs[2]), 255 * model.probabilities(path), atol=0.51)
    change = abs(read_photo(outputs[1]) - SMALL.astype(float)).mean(axis=2)
    assert change[mask > 0].mean() > 3 * change[mask == 0].mean()


def test_control_points_and_a_world_file_are_places_too(model, tmp_path):
    points = [GroundControlPoint(r, c, 172 + c / 1e5, -43 - r / 1e5) for r, c in np.eye(3, 2) * 99]
    save(tmp_path / "points.tif", place={"crs": "EPSG:4326", "gcps": points})
    for name in ("world", "plain"):
        Image.fromarray(SMALL).save(tmp_path / f"{name}.tif")
    (tmp_path / "world.tfw").write_text("2\n0\n0\n-2\n101\n199\n")
    predict_folder(model, tmp_path, tmp_path / "out")
    with rasterio.open(tmp_path / "out" / "points.tif") as file:
        assert [(p.row, p.x) for p in file.gcps[0]] == [(p.row, p.x) for p in points]
        assert file.gcps[1] == "EPSG:4326"
    with rasterio.open(tmp_path / "out" / "world.tif") as file:
        assert file.transform == rasterio.Affine(2, 0, 100, 0, -2, 200)
    assert (tmp_path / "out" / "plain.png").exists()


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (SMALL * HAS_DATA[..., None], {"nodata": 0}),
        (SMALL, {"mask": HAS_DATA}),
        (np.dstack([SMALL, HAS_DATA * np.uint8(255)]), {"photometric": "RGB", "alpha": "YES"}),
        (np.where(HAS_DATA[..., None], SMALL / np.float32(255), np.nan), {}),
        (np.where(HAS_DATA, SMALL[..., 1] * np.int16(16), -9999)[..., None], {"nodata": -9999}),
    ],
)
def test_nodata_stays_nodata_and_is_not_measured(model, tmp_path, pixels, options):
    path = save(tmp_path / "a.tif", pixels, **options)
    mask = predicted(model, path)
    assert np.array_equal(~mask.mask, HAS_DATA)
    assert np.mean(mask.data != 255 * (model.mask(path) & HAS_DATA)) < 1e-4
    assert measure_folders([tmp_path / "out"])[0]["area"] == np.count_nonzero(mask.data) > 0


@pytest.mark.parametrize("settings", [{}, {"scales": [0.7, 1]}, {"close": 3, "min_area": 60}])
def test_windows_give_the_mask_of_the_whole(model, tmp_path, in_windows, settings):
    steps, path = [], save(tmp_path / "a.tif", PHOTO, compress="lzw")
    mask = predicted(model.tuned(tile=64, **settings), path, progress=lambda *s: steps.append(s))
    assert steps[-1] == (9, 9)
    assert np.mean(mask != 255 * model.tuned(**settings).mask(PHOTO)) < 2e-4


def test_windows_of_a_deep_mosaic_share_one_range_and_empty_ones_stay_nodata(
    model, tmp_path, in_windows
):
    pixels = PHOTO.copy()
    pixels[:, :300] //= 20
    pixels[:300, 500:] = 0
    deep = predicted(model, save(tmp_path / "a.tif", pixels * np.uint16(257), nodata=0))
    assert deep.mask[:300, 500:].all()
    assert np.mean(deep != 255 * model.mask(pixels)) < 2e-4


def test_memory_does_not_grow_with_the_mosaic(model, tmp_path, in_windows):
    peaks = []
    for times in (3, 9):
        path = save(tmp_path / f"{times}.tif", np.tile(PHOTO[:64, :512], (1, times, 1)))
        tracemalloc.start()
        predict_folder(model, path, tmp_path / "out", overlays=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_a_tiff_past_the_limit_of_photos_needs_no_place_but_a_model_that_tiles(
    model, tmp_path, in_windows, monkeypatch
):
    for module in ("inference.mosaics", "data.photos.geotiff"):
        monkeypatch.setattr(f"trainables.{module}.MAX_PIXELS", 1000)
    path = save(tmp_path / "a.tif", place={})
    assert np.mean(predicted(model, path) != 255 * model.mask(SMALL)) < 1e-3
    assert (tmp_path / "out" / "a.tif").exists()
    square = replace(model, card=ModelCard(Architecture("un1"), 0), sizes=(256,))
    with pytest.raises(UserError, match="only as a whole"):
        predicted(square, path)
    with pytest.raises(UserError, match="--min-area is at most"):
        predicted(model.tuned(min_area=5000), path)


def test_a_cut_off_mosaic_is_named_and_leaves_no_mask(model, tmp_path, in_windows):
    path = save(tmp_path / "a.tif", PHOTO, tiled=True, compress="deflate")
    path.write_bytes(path.read_bytes()[:-20_000])
    with pytest.raises(UserError, match=r"a\.tif is truncated or damaged"):
        predicted(model, path)
    assert not list((tmp_path / "out").iterdir())


def test_its_own_mask_is_replaced_until_someone_edits_it_and_the_photo_never(model, tmp_path):
    path = save(tmp_path / "a.tif")
    assert predicted(model, path).sum() > predicted(model.tuned(0.999), path).sum()
    with rasterio.open(tmp_path / "out" / "a.tif", "r+") as file:
        file.write(np.ones((1, 5, 5), np.uint8), window=((0, 5), (0, 5)))
    for out in (tmp_path / "out", tmp_path):
        with pytest.raises(UserError, match="would overwrite"):
            predict_folder(model, path, out)
