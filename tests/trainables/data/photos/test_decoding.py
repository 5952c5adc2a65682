import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from spaces.errors import UserError
from tests.trainables.data.forms import at, write_tiff
from tests.trainables.data.sets import COUNT, load, notes, save, tree, write
from trainables.data.cache.build import Cache
from trainables.data.photos.decoding import read_photo

PHOTOS = np.array([tree(index)[0] for index in range(COUNT)])


def as_trained(root, **options):
    return np.array(Cache(load(root, **options), None).build([1.0]).arrays.images(1.0))


def with_photos(root, photos, **options):
    options.setdefault("photometric", "rgb" if photos.ndim == 4 else "minisblack")
    for index, photo in enumerate(photos):
        write_tiff(root / f"images/t{index}.tif", photo, **options)
    return write(root, images=None)


def deep(white, kind):
    scaled = PHOTOS * (white / 255)
    return (scaled if kind[0] == "f" else np.rint(scaled)).astype(kind)


@pytest.mark.parametrize("bands", [slice(3), 1])
@pytest.mark.parametrize(
    ("white", "kind"),
    [(255, "u2"), (1023, "u2"), (4095, "i2"), (4095, "i8"), (65535, "u2"), (1, "f4"), (255, "f8")],
)
def test_a_hot_pixel_and_a_dark_frame_change_no_brightness(tmp_path, white, kind, bands):
    photos, expected = deep(white, kind), PHOTOS.copy()
    photos[0, 5, 5], expected[0, 5, 5] = 30_000 if white < 30_000 else white, 255
    expected[1] //= 16
    photos[1] = expected[1] * (white / 255) + (kind[0] != "f") / 2
    with_photos(tmp_path, photos[..., bands])
    expected = expected if bands == slice(3) else expected[..., [1, 1, 1]]
    np.testing.assert_array_equal(as_trained(tmp_path), expected)


@pytest.mark.parametrize(
    ("value", "kind", "tag"),
    [(-9999, "f4", -9999), (-9999, "f4", None), (np.nan, "f4", None), (60000, "u2", 60000)],
)
def test_nodata_is_black_and_plays_no_part_in_the_range(tmp_path, value, kind, tag):
    photos, expected = deep(4095, kind), PHOTOS.copy()
    photos[:, :20], expected[:, :20] = value, 0
    np.testing.assert_array_equal(as_trained(with_photos(tmp_path, photos, nodata=tag)), expected)


@pytest.mark.parametrize(("offset", "kind"), [(29_000, "u2"), (-400, "f4")])
def test_a_narrow_or_negative_range_is_stretched(tmp_path, offset, kind):
    with_photos(tmp_path, (PHOTOS.astype(int) * 2 + offset).astype(kind))
    found = as_trained(tmp_path)
    assert (found.min(), found.max()) == (0, 255)
    assert np.corrcoef(found.ravel(), PHOTOS.ravel())[0, 1] > 0.999
    np.testing.assert_array_equal(
        as_trained(tmp_path, intensity=f"{offset},{offset + 510}"), PHOTOS
    )


def with_internal_mask(path, photo):
    with tifffile.TiffWriter(path) as file:
        file.write(photo, photometric="rgb", metadata=None)
        file.write(np.ones(photo.shape[:2], bool), photometric="mask", subfiletype=4, metadata=None)
        file.write(photo[::2, ::2], photometric="rgb", subfiletype=1, metadata=None)


WRITERS = {
    "12-bit.png": lambda path, p: cv2.imwrite(
        path, np.rint(p[..., ::-1] * (4095 / 255)).astype("u2")
    ),
    "12-bit.ppm": lambda path, p: cv2.imwrite(
        path, np.rint(p[..., ::-1] * (4095 / 255)).astype("u2")
    ),
    "planar.tif": lambda path, p: write_tiff(
        path,
        p.transpose(2, 0, 1) * np.uint16(257),
        photometric="minisblack",
        planarconfig="separate",
    ),
    "channels.tif": lambda path, p: write_tiff(
        path, p.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}
    ),
    "lzw.tif": lambda path, p: write_tiff(path, p, compression="lzw", predictor=True),
    "alpha.tif": lambda path, p: write_tiff(path, np.dstack([p, p[..., 0]]), photometric="rgb"),
    "internal mask.tif": with_internal_mask,
}


@pytest.mark.parametrize("form", WRITERS)
def test_colour_arrives_whole_in_any_layout(tmp_path, form):
    for index, photo in enumerate(PHOTOS):
        WRITERS[form](at(tmp_path / f"images/t{index}.{form[-3:]}"), photo)
    np.testing.assert_array_equal(as_trained(write(tmp_path, images=None)), PHOTOS)


def test_a_photo_in_which_white_is_zero_is_read_as_shown(tmp_path):
    write_tiff(path := tmp_path / "a.tif", ~PHOTOS[0, ..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(read_photo(path)[..., 2], PHOTOS[0, ..., 0])


def test_a_jpeg_inside_a_tiff_keeps_its_colours(tmp_path):
    write_tiff(path := tmp_path / "a.tif", PHOTOS[0], compression="jpeg")
    assert abs(read_photo(path) - PHOTOS[0].astype(int)).mean() < 6


def test_bands_that_are_not_used_are_pointed_out(tmp_path):
    five = np.concatenate([PHOTOS, PHOTOS[..., :2]], axis=3)
    with_photos(tmp_path, five, photometric="minisblack", planarconfig="contig")
    assert "bands that are not used" in notes(load(tmp_path))
    np.testing.assert_array_equal(as_trained(tmp_path), PHOTOS)


def test_a_stack_and_an_oversized_tiff_are_refused(tmp_path):
    write_tiff(tmp_path / "stack.tif", PHOTOS[..., 0], photometric="minisblack")
    with pytest.raises(UserError, match="stack of pages"):
        read_photo(tmp_path / "stack.tif")
    tifffile.imwrite(tmp_path / "huge.tif", shape=(11_000, 11_000), dtype="u1")
    with pytest.raises(UserError, match="more than 100,000,000 pixels"):
        read_photo(tmp_path / "huge.tif")


@pytest.mark.parametrize("suffix", ["HEIC", "avif"])
def test_photos_of_phones_come_upright(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    for index, photo in enumerate(PHOTOS):
        path = tmp_path / f"images/t{index}.{suffix}"
        save(path, np.rot90(photo).copy(), exif=exif.tobytes(), quality=95)
    assert abs(as_trained(write(tmp_path, images=None)) - PHOTOS.astype(int)).mean() < 8
    save(path.with_suffix(".jpg"), photo)
    assert load(tmp_path).pairs[-1].image.suffix == ".jpg"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match=r"t5.* damaged"):
        read_photo(path)


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0}, {"subsampling": 1, "progressive": True}, {"keep_rgb": True}]
)
def test_a_jpeg_has_pillows_pixels_with_or_without_a_trailer(tmp_path, options):
    path = tmp_path / "a.jpg"
    pixels = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    Image.fromarray(pixels).save(path, **options)
    expected = np.asarray(Image.open(path))
    assert np.array_equal(read_photo(path), expected)
    path.write_bytes(path.read_bytes() + b"a phone's trailer")
    assert np.array_equal(read_photo(path), expected)
