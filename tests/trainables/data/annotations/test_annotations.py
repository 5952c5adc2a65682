import json
import struct
import zlib

import numpy as np
import pytest
import scipy.io
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from spaces.errors import UserError
from tests.trainables.data import forms
from tests.trainables.data.forms import FORMS, scenes, shape, write_json
from tests.trainables.data.sets import load, masks_of, notes, save
from trainables.data import text_files

SCENES = list(scenes(0, 8))
SQUARE = [[2, 2], [12, 2], [12, 12], [2, 12]]


def written(root, form):
    FORMS[form](root, SCENES)
    return root


def with_shapes(root, shapes):
    write_json(
        written(root, "LabelMe") / "images/s0.json", forms.labelme_document(SCENES[0], shapes)
    )
    return root


def edit_coco(root, change):
    path = written(root, "COCO polygons") / "annotations/instances_default.json"
    document = json.loads(path.read_text())
    change(document)
    write_json(path, document)
    return root


def slivers(seed):
    rng = np.random.default_rng(seed)
    start, end = rng.uniform(1, 28, (2, 2))
    return np.array([start, end, end + rng.uniform(0.5, 1.5, 2), start + rng.uniform(0.5, 1.5, 2)])


@pytest.mark.parametrize("seed", range(5))
def test_thin_polygons_come_out_as_their_tool_draws_them(tmp_path, seed):
    points, size = slivers(seed), SCENES[0].mask.shape
    expected = Image.new("L", size[::-1])
    ImageDraw.Draw(expected).polygon(list(map(tuple, points)), outline=1, fill=1)
    dataset = load(with_shapes(tmp_path / "labelme", [shape(points.tolist())]))
    np.testing.assert_array_equal(masks_of(dataset)[0][0], expected)

    flat = [points.ravel().tolist()]
    forms.coco("a.json", lambda _: [flat])(tmp_path / "coco", SCENES)
    expected = coco_mask.decode(coco_mask.frPyObjects(flat, *size))[..., 0]
    assert expected.any()
    np.testing.assert_array_equal(masks_of(load(tmp_path / "coco"))[0][0], expected)


def test_a_coco_polygon_with_no_area_does_not_vanish(tmp_path):
    forms.coco("a.json", lambda _: [[[3, 5, 20, 5, 10, 5]]])(tmp_path, SCENES)
    dataset = load(tmp_path)
    assert masks_of(dataset)[0][0][5].sum() == 18
    assert "drawn one pixel wide" in notes(dataset)


@pytest.mark.parametrize(("given", "width"), [(None, 10), (3, 3)])
def test_lines_get_a_stated_width(tmp_path, given, width):
    with_shapes(tmp_path, [shape([[0, 15], [10, 15], [25, 15]], "linestrip")])
    dataset = load(tmp_path, line_width=given)
    assert masks_of(dataset)[0][0][:, 4].sum() == width
    assert f"Lines are drawn {width} pixels wide (--line-width)" in notes(dataset)


def test_labelme_draws_in_order_so_that_background_erases(tmp_path):
    hole = shape([[4, 4], [6, 6]], "rectangle", "_background_")
    ignored = shape([[12, 2], [14, 12]], "rectangle", "__ignore__")
    mask, left_out = masks_of(load(with_shapes(tmp_path, [shape(SQUARE), hole, ignored])))[0]
    assert (mask.sum(), left_out.sum()) == (110 - 9, 33)


def test_an_object_of_another_class_hides_nothing_in_coco(tmp_path):
    def cover(document):
        document["categories"].append({"id": 8, "name": "Wet, dark"})
        outline = [[0, 0, 29, 0, 29, 29, 0, 29]]
        for key in range(8):
            document["annotations"].append(
                {"image_id": key, "category_id": 8, "segmentation": outline}
            )

    edit_coco(tmp_path, cover)
    with pytest.raises(UserError, match=r"(?s)2 classes.*--foreground 'wet dark'"):
        load(tmp_path)
    np.testing.assert_array_equal(
        masks_of(load(tmp_path, foreground="CRACK"))[0][0], SCENES[0].mask
    )
    assert masks_of(load(tmp_path, foreground="wet dark"))[0][0].sum() == 29 * 29
    with pytest.raises(UserError, match="--foreground 0 is the background"):
        load(tmp_path, foreground=0)


def test_coco_files_give_the_split_and_find_photos_of_equal_names(tmp_path):
    for split, found in (("train", SCENES), ("val", list(scenes(1, 3)))):
        forms.write_photos(tmp_path, found, f"{split}2017/s{{}}.png")
        document = forms.coco_document(found, forms.coco_polygons)
        write_json(tmp_path / f"annotations/instances_{split}2017.json", document)
        captions = {"images": document["images"], "annotations": [{"caption": "A crack."}]}
        write_json(tmp_path / f"annotations/captions_{split}2017.json", captions)
    dataset = load(tmp_path)
    assert [pair.split for pair in dataset.pairs[8:]] == ["val"] * 3
    np.testing.assert_array_equal(masks_of(dataset)[8][0], next(scenes(1)).mask)


def test_a_coco_file_or_a_data_yaml_can_stand_for_the_data(tmp_path):
    coco, yolo = written(tmp_path / "coco", "COCO polygons"), written(tmp_path / "yolo", "YOLO")
    path = coco / "annotations/instances_default.json"
    assert load(path).fingerprint == load(coco).fingerprint
    assert load(images=coco / "images", masks=path).fingerprint == load(coco).fingerprint
    assert load(yolo / "data.yaml").fingerprint == load(yolo).fingerprint
    assert load(images=yolo / "images", masks=yolo / "labels", foreground="crack").reading.names


def test_data_yaml_gives_the_split_of_folders_of_any_name(tmp_path):
    for site, found in (("north", SCENES), ("south", list(scenes(1, 3)))):
        FORMS["YOLO bare"](tmp_path / site, found)
    text = "path: /home/me\ntrain: ../north/images\nval: [south]\nnames:\n  0: no\n"
    (tmp_path / "cracks.yaml").write_text(text)
    pairs = load(tmp_path, foreground="no").pairs
    assert {pair.folder for pair in pairs if pair.split == "val"} == {"south"}


def test_a_yolo_photo_with_no_labels_is_background_unless_most_have_none(tmp_path):
    (written(tmp_path, "YOLO") / "labels/s0.txt").unlink()
    (tmp_path / "labels/s1.txt").write_text("")
    assert [mask.any() for mask, _ in masks_of(load(tmp_path, seed=1))] == [False] * 2 + [True] * 6
    assert len(load(tmp_path, unlabelled="skip", seed=1).pairs) == 7
    forms.write_photos(tmp_path, scenes(1, 9), "images/new{}.png")
    with pytest.raises(UserError, match="--unlabelled skip"):
        load(tmp_path)


def test_exported_masks_go_before_their_annotations_unless_they_are_few(tmp_path):
    written(written(tmp_path, "LabelMe"), "png")
    assert {pair.mask.suffix for pair in load(tmp_path).pairs} == {".png"}
    assert {pair.mask.suffix for pair in load(tmp_path, mask_name="labelme").pairs} == {".json"}
    for index in range(2, 8):
        (tmp_path / f"masks/s{index}.png").unlink()
    assert [pair.mask.suffix for pair in load(tmp_path).pairs] == [".json"] * 8


def test_the_array_of_a_mat_file_is_named_where_it_is_not_plain(tmp_path):
    forms.mat(lambda mask: {"first": ~mask, "second": mask})(tmp_path, SCENES)
    with pytest.raises(UserError, match=r"s0.mat holds the arrays first, second.*--mask-name"):
        load(tmp_path)
    np.testing.assert_array_equal(
        masks_of(load(tmp_path, mask_name="Second"))[0][0], SCENES[0].mask
    )


DAMAGED = [
    ("LabelMe", "images/s0.json"),
    ("LabelMe embedded", "s0.json"),
    ("Supervisely bitmap", "ds0/ann/s0.png.json"),
    ("COCO polygons", "annotations/instances_default.json"),
    ("YOLO", "data.yaml"),
    ("nnU-Net", "dataset.json"),
    ("mat Berkeley", "groundTruth/s0.mat"),
    ("mat 7.3", "groundTruth/s0.mat"),
    ("tiff int64", "masks/s0.tif"),
]


@pytest.mark.parametrize("share", [0, 0.02, 0.3, 0.6, 0.9])
@pytest.mark.parametrize(("form", "name"), DAMAGED)
def test_a_file_that_is_cut_off_is_named(tmp_path, form, name, share):
    path = written(tmp_path, form) / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(
        UserError, match=rf"{path.name} is (cut off|not valid|truncated|an empty|dam)"
    ):
        load(tmp_path)


def places(node, path=()):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    return [
        found for key, child in children for found in [(*path, key), *places(child, (*path, key))]
    ]


@pytest.mark.parametrize(
    ("form", "name"), [*DAMAGED[:4], ("COCO counts", "result.json"), DAMAGED[5]]
)
def test_any_wrong_value_in_json_is_read_or_refused_but_never_crashes(tmp_path, form, name):
    path, rng = written(tmp_path, form) / name, np.random.default_rng(0)
    text, refused = path.read_text(), 0
    odd = [None, "x", "", -1, 1e300, 10**30, float("nan"), [], [[]], {}, True, "\0", [1, "a"]]
    for _ in range(25):
        node = document = json.loads(text)
        *steps, last = (found := places(document))[rng.integers(len(found))]
        for step in steps:
            node = node[step]
        node[last] = odd[rng.integers(len(odd))]
        write_json(path, document)
        try:
            assert len(load(tmp_path).pairs) >= 7
        except UserError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([shape(SQUARE[:2])], r"shape 1 \(polygon 'crack'\) has 2 points, and needs 3"),
        ([shape(np.add(SQUARE, 60).tolist())], "lies outside its photo"),
        ([shape([[1, 1], [5, 1], [1e12, 4]])], "lies outside its photo"),
        ([shape([[1, 1], [5, 1], [float("nan"), 4]])], "is no number"),
        ([shape(SQUARE, "cuboid")], "none of the types"),
        ([shape([[1, 1]] * 100_001)], "more than 100,000 points"),
        ([{"label": "crack"}], "shapes.0.points: Field required"),
    ],
)
def test_a_shape_that_cannot_be_drawn_is_named_and_can_be_skipped(tmp_path, shapes, cause):
    with pytest.raises(UserError, match=rf"s0.json .*{cause}"):
        load(with_shapes(tmp_path, shapes))
    assert len(load(tmp_path, skip_bad=True).pairs) == 7


def test_a_shape_past_the_edge_is_cut_with_a_warning(tmp_path):
    dataset = load(with_shapes(tmp_path, [shape(np.subtract(SQUARE, 8).tolist())]))
    assert masks_of(dataset)[0][0].sum() == 25
    assert "and are cut there (1):\n  " + str(tmp_path / "images/s0.json") in notes(dataset)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.5 0.5 0.2 0.2", "line 2 is a box or a polygon of 2 points"),
        ("1 0.1 0.1 0.5 0.1 0.5 0.5 0.", "line 2 has an odd number of coordinates"),
        ("1 0,1 0,1 0,5 0,1 0,5 0,5", "line 2 is not numbers"),
        ("1 10 10 20 10 20 20", "line 2, whose coordinates are 0 to 1, lies outside"),
        ("2 0.1 0.1 0.5 0.1 0.5 0.5", "line 2 starts with the class 2"),
    ],
)
def test_a_faulty_yolo_line_is_named(tmp_path, line, cause):
    (written(tmp_path, "YOLO") / "labels/s3.txt").write_text(f"\n{line}")
    with pytest.raises(UserError, match=rf"s3.txt .*{cause}"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([[1, 1, 9, 9]], "has 2 points"),
        ([[101, 101, 109, 109, 101, 109]], "lies outside"),
        ([], "has no segmentation"),
        ({"size": SCENES[0].mask.shape, "counts": "52"}, "do not fill its image"),
    ],
)
def test_a_faulty_coco_annotation_costs_one_photo(tmp_path, segmentation, cause):
    edit_coco(
        tmp_path, lambda document: document["annotations"][1].update(segmentation=segmentation)
    )
    with pytest.raises(UserError, match=rf"instances_default.json .*annotation 1 .*{cause}"):
        load(tmp_path)
    assert len(load(tmp_path, skip_bad=True).pairs) == 7


@pytest.mark.parametrize(
    ("form", "name"),
    [("LabelMe", "s0.json"), ("YOLO", "s0.txt"), ("COCO packed", "s0.png"), ("mat", "s0.mat")],
)
def test_an_annotation_of_a_missing_photo_is_named(tmp_path, form, name):
    (written(tmp_path, form) / "images/s0.png").unlink()
    dataset = load(tmp_path)
    assert len(dataset.pairs) == 7
    assert name in notes(dataset).partition("of a photo that is missing (1)")[2]


def test_an_annotation_made_at_another_size_is_refused(tmp_path):
    save(written(tmp_path, "LabelMe") / "images/s0.png", SCENES[0].photo[::2, ::2])
    with pytest.raises(UserError, match=r"s0.json is \d+x\d+ but .*s0.png is"):
        load(tmp_path)


def test_sizes_past_a_limit_are_refused_before_anything_is_allocated(tmp_path):
    edit_coco(tmp_path / "coco", lambda document: document["images"][0].update(width=10**9))
    with pytest.raises(UserError, match="more than 100,000,000 pixels"):
        load(tmp_path / "coco")
    with (tmp_path / "coco/annotations/instances_default.json").open("r+") as file:
        file.truncate(text_files.MAX_JSON_BYTES + 1)
    with pytest.raises(UserError, match="larger than 500 MB"):
        load(tmp_path / "coco")

    path = written(tmp_path / "mat", "mat") / "groundTruth/s0.mat"
    scipy.io.savemat(path, {})
    claim = zlib.compress(struct.pack("<II", 14, 3 * 10**9))
    path.write_bytes(path.read_bytes() + struct.pack("<II", 15, len(claim)) + claim)
    with pytest.raises(UserError, match=r"s0.mat unpacks to more than 1,000 MB"):
        load(tmp_path / "mat")
