"""What the data says about its values is honoured, and where it says nothing it is asked."""

import shlex

import cv2
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image

from search.cli.main import main
from spaces.errors import UserError
from tests.trainables.data.forms import at, write_tiff
from tests.trainables.data.sets import (
    COUNT,
    clean_masks,
    grey,
    load,
    masks_of,
    notes,
    save,
    tree,
    write,
)

ASIDE = np.broadcast_to(np.arange(64)[:, None] < 10, (64, 48))


def with_masks(root, pixels, suffix="png", **options):
    for index in range(COUNT):
        path, mask = root / f"masks/t{index}.{suffix}", pixels(tree(index)[1])
        (write_tiff if suffix == "tif" else save)(path, mask, **options)
    return write(root, masks=None)


def assert_foreground(root, expected, ignored=False, **options):
    masks = masks_of(load(root, **options))
    np.testing.assert_array_equal([mask for mask, _ in masks], expected)
    assert all((left_out == ignored).all() for _, left_out in masks)


@pytest.mark.parametrize(
    ("value", "kind", "tag"),
    [
        (3, "u1", 3),
        (255, "u1", 255),
        (65535, "u2", 65535),
        (-1, "i1", -1),
        (-9999, "f4", -9999),
        (np.finfo("f4").min, "f4", "-3.4028234663852886e+38"),
        (np.nan, "f4", "nan"),
        (np.nan, "f8", None),
    ],
)
def test_nodata_is_ignored(tmp_path, value, kind, tag):
    with_masks(tmp_path, lambda m: np.where(ASIDE, value, m * 1).astype(kind), "tif", nodata=tag)
    assert_foreground(tmp_path, clean_masks() & ~ASIDE, ASIDE)
    assert_foreground(tmp_path, clean_masks() & ~ASIDE, ASIDE, foreground=1)
    assert_foreground(tmp_path, clean_masks() & ~ASIDE, ignore="none")


def test_the_internal_mask_of_a_mask_is_ignored(tmp_path):
    for index in range(COUNT):
        with tifffile.TiffWriter(at(tmp_path / f"masks/t{index}.tif")) as file:
            file.write(grey(tree(index)[1]), metadata=None)
            file.write(~ASIDE, photometric="mask", subfiletype=4, metadata=None)
    assert_foreground(write(tmp_path, masks=None), clean_masks() & ~ASIDE, ASIDE)


def test_a_negative_value_with_no_tag_is_asked_about(tmp_path):
    with_masks(tmp_path, lambda m: np.where(ASIDE, -1, m * 1).astype("i2"), "tif")
    with pytest.raises(UserError, match=r"-1 \(15.6%\)"):
        load(tmp_path)
    assert_foreground(tmp_path, clean_masks() & ~ASIDE, ASIDE, ignore=-1)


def test_data_with_no_background_left_is_refused(tmp_path):
    with_masks(tmp_path / "tagged", lambda m: np.where(m, 1, 255).astype("u1"), "tif", nodata=255)
    with pytest.raises(UserError, match=r"(?s)No background is left.*--ignore none"):
        load(tmp_path / "tagged")
    assert_foreground(tmp_path / "tagged", clean_masks(), ignore="none")
    for options in ({"ignore": 0}, {"foreground": "0,255"}):
        with pytest.raises(UserError, match="No background is left"):
            load(write(tmp_path / "plain"), **options)


def test_255_beside_another_class_is_not_assumed_to_be_ignored(tmp_path):
    with_masks(tmp_path, lambda m: np.where(m, 255, ASIDE).astype("u1"))
    with pytest.raises(UserError, match=r"0 \(.*%\), 1 \(.*%\), 255 \(9.6%\)"):
        load(tmp_path)
    assert_foreground(tmp_path, clean_masks(), foreground=255)
    assert_foreground(tmp_path, clean_masks() | ASIDE, foreground="ALL")
    assert "255 counts as background" in notes(load(tmp_path, foreground=1))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_background_brush_is_asked_about_and_each_printed_command_works(tmp_path, suffix):
    def brushes(mask):
        wide = np.broadcast_to(np.arange(64)[:, None] > 44, mask.shape)[..., None]
        return np.where(wide, [255, 0, 0], ASIDE[..., None] * [0, 255, 0]).astype("u1")

    root = with_masks(tmp_path / "it's $HOME", brushes, suffix)
    with pytest.raises(UserError, match="more than one class") as refusal:
        load(root)
    commands = [shlex.split(line) for line in str(refusal.value).splitlines()[1:]]
    assert len(commands) == 3
    assert [CliRunner().invoke(main, words[1:]).exit_code for words in commands] == [0] * 3


def test_jpeg_masks_with_a_colour_for_each_species_need_no_answer(tmp_path):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255), (255, 0, 255)]
    block = np.pad(np.ones((24, 16)), ((16, 24), (16, 16)))
    for index, colour in enumerate(colours):
        save(tmp_path / f"masks/t{index}.jpg", (block[..., None] * colour).astype("u1"), quality=90)
    assert_foreground(write(tmp_path, masks=None), [block] * COUNT)


@pytest.mark.parametrize(("kind", "side"), [("u1", 4), ("u2", 2)])
def test_all_merges_hundreds_of_objects_that_touch(tmp_path, kind, side):
    rows, columns = np.mgrid[:64, :48]
    numbers = np.where(rows < 56, rows // side * (48 // side) + columns // side + 1, 0)
    with_masks(tmp_path, lambda _: numbers.astype(kind))
    assert_foreground(tmp_path, [numbers > 0] * COUNT, foreground="all")
    with pytest.raises(UserError, match="--foreground all"):
        load(tmp_path)


@pytest.mark.parametrize("step", [2, 300])
def test_thin_objects_beside_an_ignored_white_keep_their_numbers(tmp_path, step):
    numbers = np.arange(64)[:, None] % 60 * min(step, 3) + 1 + step
    kind = "u1" if step == 2 else "u2"
    with_masks(tmp_path, lambda m: np.where(ASIDE, np.iinfo(kind).max, m * numbers).astype(kind))
    assert_foreground(tmp_path, clean_masks() & ~ASIDE, ASIDE, foreground="all", ignore=255)


def test_one_grey_outline_is_no_soft_edge(tmp_path):
    with_masks(tmp_path, lambda m: np.maximum(grey(m), cv2.dilate(grey(m), np.ones((3, 3))) // 2))
    with pytest.raises(UserError, match="more than one class"):
        load(tmp_path)


def with_label_names(root):
    for index in range(COUNT):
        photo, mask = tree(index)
        names = ["_background_", "stain", "Crack"] if index % 2 else ["_background_", "crack"]
        label = Image.fromarray(np.where(mask, len(names) - 1, ASIDE * (index % 2)).astype("u1"))
        label.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        save(root / f"t{index}_json/img.png", photo)
        save(root / f"t{index}_json/label.png", label)
        (root / f"t{index}_json/label_names.txt").write_text("\r\n".join(names), "utf-8-sig")
    return root


def test_a_name_finds_its_class_though_the_numbers_differ_between_images(tmp_path):
    assert_foreground(with_label_names(tmp_path), clean_masks(), foreground="CRACK")
    with pytest.raises(UserError, match=r"1 or 2 = crack \(9.6%\)"):
        load(tmp_path)
    with pytest.raises(UserError, match="1 is crack, stain in different masks"):
        load(tmp_path, foreground=1)
    with pytest.raises(UserError, match="No mask holds --foreground crak"):
        load(tmp_path, foreground="crak")


def test_a_list_of_names_that_is_cut_off_loses_no_foreground(tmp_path):
    (with_label_names(tmp_path) / "t1_json/label_names.txt").write_text("_background_\nstain")
    with pytest.raises(UserError, match=r"(?s)cut off.*t1_json/label.png holds 2"):
        load(tmp_path, foreground="crack")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dataset.json", '{"labels": {"background": 0, "Root": 1, "ignore": 2}}'),
        ("dataset.json", '{"labels": {"0": "background", "1": "root", "2": "ignore"}}'),
        ("class_names.txt", "_background_\nroot\n__ignore__\n"),
        ("masks/_classes.csv", "Pixel Value, Class\n0, background\n1, root\n2, ignore"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nroot:1,1,1::\nignore:2,2,2::\n"),
        ("obj_class_to_machine_color.json", '{"root": [1, 1, 1], "ignore": [2, 2, 2]}'),
    ],
)
def test_files_that_name_the_classes_are_followed(tmp_path, name, text):
    with_masks(tmp_path, lambda m: np.where(ASIDE, 2, m * 1).astype("u1"))
    (tmp_path / name).write_text(text)
    for foreground in (None, "root", 1):
        assert_foreground(tmp_path, clean_masks() & ~ASIDE, ASIDE, foreground=foreground)


def test_in_a_tiff_where_white_is_zero_a_number_is_stored_and_a_colour_shown(tmp_path):
    with_masks(tmp_path, grey, "tif", photometric="miniswhite")
    for foreground in (None, 255, "black"):
        assert_foreground(tmp_path, clean_masks(), foreground=foreground)
    with pytest.raises(UserError, match="show 0 as white"):
        load(tmp_path, foreground=0)


def test_classes_painted_on_a_transparent_ground_are_no_cut_out(tmp_path):
    def painted(mask):
        colours = np.where(mask[..., None], [255, 0, 0, 180], ASIDE[..., None] * [0, 255, 0, 180])
        return colours.astype("u1")

    with pytest.raises(UserError, match="more than one class"):
        load(with_masks(tmp_path, painted))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("masks/t{}-crack-0.png", "masks/t{}-crack-1.png"),
        ("masks/t{}.png", "masks/t{} (2).png"),
        ("masks/t{}_crack.png", "masks/t{}_spall.png"),
        ("images/t{}_mask.png", "images/t{}_mask_1.png"),
        ("masks_crack/t{}.png", "masks_spall/t{}.png"),
    ],
)
@pytest.mark.parametrize("parted", [1, 3, COUNT])
def test_one_mask_in_two_files_is_asked_about_and_then_joined(tmp_path, first, second, parted):
    for index in range(COUNT):
        mask, half = tree(index)[1], np.arange(48) < (24 if index < parted else 48)
        save(tmp_path / first.format(index), grey(mask & half))
        if index < parted:
            save(tmp_path / second.format(index), grey(mask & ~half))
    with pytest.raises(UserError, match="--extra-masks join"):
        load(write(tmp_path, masks=None))
    assert_foreground(tmp_path, clean_masks(), extra_masks="join")


def test_parts_of_an_inverted_mask_are_joined_too(tmp_path):
    for index in range(COUNT):
        for number, half in enumerate([ASIDE, ~ASIDE]):
            save(tmp_path / f"masks/t{index}_{number}.png", grey(~(tree(index)[1] & half)))
    assert_foreground(write(tmp_path, masks=None), clean_masks(), extra_masks="join", foreground=0)
