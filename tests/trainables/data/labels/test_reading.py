"""The same data set, saved in every form, gives the same arrays."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from spaces.errors import UserError
from tests.trainables.data.sets import (
    COUNT,
    arrays_of,
    clean_masks,
    grey,
    load,
    notes,
    save,
    tree,
    write,
)
from trainables.data.labels.detection import decide_reading, read_mask
from trainables.data.photos.decoding import read_photo, read_preview
from trainables.data.photos.resize import Pyramid


def palette(indices, colours, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    image.info.update(info)
    return image


def painted(mask, colour, ground=None):
    return np.where(mask[..., None], colour, ground or [0] * len(colour)).astype(np.uint8)


def three_colours(mask):
    thirds = np.arange(len(mask)) * 3 // len(mask)
    return (128 * np.eye(3)[thirds][:, None] * mask[..., None]).astype(np.uint8)


def anti_aliased(mask):
    """Edges spread out, but each pixel stays on its side of one half."""
    blurred = cv2.GaussianBlur(grey(mask), (3, 3), 0.7)
    return np.where(mask, np.maximum(blurred, 140), np.minimum(blurred, 115)).astype(np.uint8)


MASKS = {
    "zero_one.png": lambda m: m.astype(np.uint8),
    "one_bit.png": lambda m: m,
    "one_bit.tif": lambda m: m,
    "sixteen_bit.png": lambda m: m.astype(np.uint16) * 65535,
    "sixteen_bit_one.png": lambda m: m.astype(np.uint16),
    "sixteen_bit_255.tif": lambda m: m.astype(np.uint16) * 255,
    "int32.tif": lambda m: m.astype(np.int32),
    "float.tif": lambda m: m.astype(np.float32),
    "grey.gif": grey,
    "grey.bmp": grey,
    "grey.webp": grey,
    "grey.pgm": grey,
    "palette.png": lambda m: palette(m, [0, 0, 0, 128, 0, 0]),
    "palette_white_first.png": lambda m: palette(~m, [255, 255, 255, 0, 0, 0]),
    "palette_all_black.png": lambda m: palette(m, [0] * 6),
    "palette_clear_white.png": lambda m: palette(m, [255] * 3 + [255, 0, 0], transparency=0),
    "rgb_white.png": lambda m: painted(m, [255] * 3),
    "rgb_ones.png": lambda m: painted(m, [1] * 3),
    "rgba_opaque.png": lambda m: painted(m, [255] * 4, [0, 0, 0, 255]),
    "rgba_on_clear_white.png": lambda m: painted(m, [255] * 4, [255, 255, 255, 0]),
    "rgba_black_strokes.png": lambda m: painted(m, [0, 0, 0, 255]),
    "rgba_translucent.png": lambda m: painted(m, [255, 0, 0, 100]),
    "grey_alpha.png": lambda m: painted(m, [255, 255]),
    "anti_aliased.png": anti_aliased,
    "anti_aliased_16.png": lambda m: anti_aliased(m).astype(np.uint16) * 257,
    "anti_aliased_float.tif": lambda m: anti_aliased(m) / np.float32(255),
    "anti_aliased_red.png": lambda m: (anti_aliased(m)[..., None] * [0.5, 0, 0]).astype(np.uint8),
    "anti_aliased_alpha.png": lambda m: np.dstack([painted(m | True, [255] * 3), anti_aliased(m)]),
}
PHOTOS = {
    "rgb.tif": lambda p: p,
    "rgb.BMP": lambda p: p,
    "rgb.webp": lambda p: p,
    "rgb.ppm": lambda p: p,
    "rgba.PNG": lambda p: Image.fromarray(p).convert("RGBA"),
    "cmyk.tiff": lambda p: Image.fromarray(p).convert("CMYK"),
}
GREY_PHOTOS = {
    "grey.png": lambda g: g,
    "grey.gif": lambda g: g,
    "grey_alpha.png": lambda g: Image.fromarray(g).convert("LA"),
    "sixteen_bit.png": lambda g: g.astype(np.uint16) * 257,
    "big_endian.tif": lambda g: (g.astype(np.uint16) * 257).astype(">u2"),
    "twelve_bit.tif": lambda g: np.rint(g * (4095 / 255)).astype(np.uint16),
    "float.tif": lambda g: g / np.float32(255),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return arrays_of(write(tmp_path_factory.mktemp("clean")))


def write_masks(root, form, suffix="png", **options):
    for index in range(COUNT):
        save(root / f"masks/t{index}.{suffix}", form(tree(index)[1]), **options)
    return write(root, masks=None)


@pytest.mark.parametrize("form", [*MASKS, *PHOTOS])
def test_every_form_gives_identical_arrays(tmp_path, clean, form):
    suffix = form.split(".")[1]
    if form in MASKS:
        write_masks(tmp_path, MASKS[form], suffix, lossless=True)
    else:
        for index in range(COUNT):
            save(
                tmp_path / f"images/t{index}.{suffix}", PHOTOS[form](tree(index)[0]), lossless=True
            )
        write(tmp_path, images=None)
    for found, expected in zip(arrays_of(tmp_path), clean, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "forms",
    [
        ("zero_one.png", "one_bit.png", "sixteen_bit.png", "palette.png", "grey.gif", "grey.bmp"),
        ("zero_one.png", "anti_aliased.png", "anti_aliased_16.png", *["rgb_white.png"] * 3),
    ],
)
def test_forms_can_be_mixed_in_one_data_set(tmp_path, forms):
    for index, form in enumerate(forms):
        save(tmp_path / f"masks/t{index}.{form.split('.')[1]}", MASKS[form](tree(index)[1]))
    np.testing.assert_array_equal(arrays_of(write(tmp_path, masks=None))[2], clean_masks())


@pytest.mark.parametrize("form", GREY_PHOTOS)
def test_grey_photos_keep_their_levels_at_any_depth(tmp_path, form):
    levels = tree(0)[0][..., 1]
    save(tmp_path / form, GREY_PHOTOS[form](levels))
    np.testing.assert_array_equal(read_photo(tmp_path / form), np.dstack([levels] * 3))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_photos_are_nearly_identical(tmp_path, clean, mode):
    for index in range(COUNT):
        photo = Image.fromarray(tree(index)[0]).convert(mode)
        save(tmp_path / f"images/t{index}.JPG", photo, quality=95, subsampling=0)
    assert abs(arrays_of(write(tmp_path, images=None))[0] - clean[0].astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("form", "quality", "least_iou"),
    [
        (grey, 50, 0.99),
        (grey, 75, 0.999),
        (grey, 100, 1),
        (MASKS["rgb_white.png"], 75, 0.999),
        (lambda m: painted(m, [128, 0, 0]), 90, 0.85),  # JPEG halves the resolution of colour.
        (three_colours, 90, 0.8),
    ],
)
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_jpeg_masks_do_not_thicken_even_when_saved_again_as_png(
    tmp_path, form, quality, least_iou, suffix
):
    write_masks(tmp_path, form, "jpg", quality=quality)
    for path in list(tmp_path.glob("masks/*")) if suffix == "png" else []:
        save(path.with_suffix(".png"), read_photo(path))
        path.unlink()
    foreground = "all" if form is three_colours else None
    found, expected = arrays_of(tmp_path, foreground=foreground)[2], clean_masks()
    assert (found & expected).sum() / (found | expected).sum() >= least_iou


def test_many_classes_are_refused_with_their_values_and_shares(tmp_path):
    stripes = np.repeat(np.arange(8, dtype=np.uint8), 8)[:, None].repeat(48, axis=1)
    for step in (1, 30):
        write_masks(tmp_path, lambda _, step=step: stripes * step)
        with pytest.raises(UserError, match=rf"{7 * step} \(12.5%\).*--foreground"):
            load(tmp_path)
        _, masks, truths = arrays_of(tmp_path, foreground=[2 * step, 3 * step], ignore=7 * step)
        assert (truths == np.isin(stripes, [2, 3])).all()
        assert not masks[:, 28:, :, 1].any() and (masks[:, :28, :, 1] == 255).all()


def test_thin_classes_are_not_mistaken_for_blur(tmp_path):
    lines = np.zeros((64, 48), np.uint8)
    lines[10], lines[20], lines[:, 5] = 60, 120, 250
    write_masks(tmp_path, lambda _: lines)
    assert (arrays_of(tmp_path, foreground="all")[2] == (lines > 0)).all()


def test_a_colour_for_each_species_is_all_foreground(tmp_path):
    colours = np.random.default_rng(0).integers(64, 256, 3 * COUNT).tolist()
    for index in range(COUNT):
        save(
            tmp_path / f"masks/t{index}.png",
            palette(tree(index)[1] * (index + 1), [0] * 3 + colours),
        )
    np.testing.assert_array_equal(arrays_of(write(tmp_path, masks=None))[2], clean_masks())


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_inverted_masks_are_refused_until_the_value_is_named(tmp_path, suffix):
    write_masks(tmp_path, lambda mask: grey(~mask), suffix, quality=90)
    with pytest.raises(UserError, match=r"inverted.*--foreground"):
        load(tmp_path)
    np.testing.assert_array_equal(arrays_of(tmp_path, foreground=0)[2], clean_masks())
    np.testing.assert_array_equal(arrays_of(tmp_path, foreground="white")[2], ~clean_masks())
    with pytest.raises(UserError, match="No mask holds --foreground 1"):
        load(tmp_path, foreground=1)


def test_crowns_that_fill_most_of_the_frame_are_not_inverted(tmp_path):
    crown = cv2.ellipse(np.zeros((64, 48), np.uint8), (24, 32), (22, 29), 0, 0, 360, 255, -1)
    assert arrays_of(write_masks(tmp_path, lambda _: crown))[2].mean() > 0.6
    small = cv2.circle(np.zeros((64, 48), np.uint8), (24, 32), 19, 255, -1)
    with pytest.raises(UserError, match="inverted"):
        load(write_masks(tmp_path, lambda _: ~small))


def test_one_inverted_mask_is_pointed_out(tmp_path):
    save(write(tmp_path) / "masks/t2.png", grey(~tree(2)[1]))
    assert "may be inverted (1):\n  " + str(tmp_path / "masks/t2.png") in notes(load(tmp_path))


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_the_voc_border_is_ignored(tmp_path, mode):
    mask = tree(0)[1]
    border = (cv2.dilate(grey(mask), np.ones((5, 5))) > 0) & ~mask
    indices = (mask + 255 * border).astype(np.uint8)
    colours = [0, 0, 0, 128, 0, 0] + [9] * 759 + [224, 224, 192]
    path = tmp_path / "voc.png"
    save(path, palette(indices, colours).convert(mode))
    for wanted in (None, "#800000" if mode == "RGB" else 1):
        foreground, ignored = read_mask(path, decide_reading([path], wanted))
        assert (foreground == mask).all() and (ignored == border).all()
    assert (read_mask(path, decide_reading([path], "all", "none"))[0] == mask | border).all()


@pytest.mark.parametrize("value", [1, 255, "#ffffff"])
def test_a_palette_entry_is_named_by_index_or_by_colour(tmp_path, value):
    write_masks(tmp_path, lambda mask: palette(mask, [0, 0, 0, 255, 255, 255]))
    np.testing.assert_array_equal(arrays_of(tmp_path, foreground=value)[2], clean_masks())


def test_a_stray_class_number_does_not_turn_white_into_a_border(tmp_path):
    stray = grey(tree(0)[1])
    stray[0, :3] = 1
    save(write(tmp_path) / "masks/t0.png", stray)
    with pytest.raises(UserError, match="1 of 6 masks hold more than one class"):
        load(tmp_path)
    np.testing.assert_array_equal(arrays_of(tmp_path, foreground=255)[2], clean_masks())


def test_a_thin_grey_outline_can_be_ignored(tmp_path):
    write_masks(tmp_path, lambda m: np.maximum(grey(m), cv2.dilate(grey(m), np.ones((3, 3))) // 2))
    dataset = load(tmp_path, ignore=127)
    foreground, ignored = read_mask(dataset.pairs[0].mask, dataset.reading)
    assert (foreground == tree(0)[1]).all()
    assert (ignored == (read_photo(dataset.pairs[0].mask)[..., 0] == 127)).all()


def test_a_colour_written_as_three_numbers_gets_the_right_spelling(tmp_path):
    with pytest.raises(UserError, match="#800000"):
        load(write_masks(tmp_path, three_colours), foreground="128,0,0")


def test_some_empty_masks_are_fine_but_not_all(tmp_path):
    save(write(tmp_path, indices=range(12)) / "masks/t0.png", np.zeros((64, 48), np.uint8))
    assert "1 of 12 masks have no foreground" in notes(load(tmp_path))
    with pytest.raises(UserError, match="All 6 masks are empty"):
        load(write_masks(tmp_path / "empty", np.zeros_like))


def stored(pixels, orientation):
    """The pixels that a camera stores with this tag, and the tag."""
    exif = Image.Exif()
    exif[274] = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(pixels)
    image.info["exif"] = exif.tobytes()
    turned = np.asarray(ImageOps.exif_transpose(image))
    exif[274] = orientation
    return turned, exif


def write_rotated(root, orientations, drawn_on, suffix="png"):
    for index, orientation in enumerate(orientations):
        photo, mask = tree(index)
        pixels, exif = stored(photo, orientation)
        save(root / f"images/t{index}.{suffix}", pixels, exif=exif)
        pixels = grey(mask) if drawn_on == "upright" else stored(grey(mask), orientation)[0]
        save(
            root / f"masks/t{index}.{suffix}",
            pixels,
            **({"exif": exif} if drawn_on == "tagged" else {}),
        )
    return root


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("drawn_on", ["upright", "stored", "tagged"])
def test_rotated_photos_come_upright_with_their_masks(tmp_path, clean, drawn_on, suffix):
    write_rotated(tmp_path, [6, 8, 3, 2, 5, 7], drawn_on, suffix)
    for found, expected in zip(arrays_of(tmp_path), clean, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
def test_a_half_turn_is_flagged_until_the_user_says_how_masks_were_drawn(tmp_path, drawn_on):
    write_rotated(tmp_path, [1, 3, 1, 4, 1, 1], drawn_on)
    with pytest.raises(UserError, match=r"(?s)--mask-orientation.*t1.png has EXIF orientation 3"):
        load(tmp_path)
    np.testing.assert_array_equal(arrays_of(tmp_path, mask_orientation=drawn_on)[2], clean_masks())


def test_a_large_jpeg_gives_the_same_square_whatever_else_is_asked(tmp_path):
    upright = cv2.resize(tree(0)[0], (2050, 2301))
    pixels, exif = stored(upright, 6)
    save(path := tmp_path / "large.jpg", pixels, exif=exif, quality=95)
    shared = Pyramid(read_photo(path))
    assert read_preview(path).size == (2301, 2050)
    for side in (64, 1200, 300):
        np.testing.assert_array_equal(
            Pyramid(read_photo(path)).photo(side), square := shared.photo(side)
        )
        exact = cv2.resize(upright, (side, side), interpolation=cv2.INTER_AREA)
        assert abs(square - exact.astype(int)).mean() < 2
