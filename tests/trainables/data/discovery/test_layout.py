import shutil
import unicodedata
from collections import Counter
from pathlib import Path

import pytest

from spaces.data_options import DataOptions
from spaces.errors import UserError
from tests.trainables.data.sets import load, notes, write
from trainables.data.dataset import check_dataset
from trainables.data.discovery.pairing import pair_files
from trainables.data.labels.detection import foreground_share

# For each layout: the photo and the mask of each part, and other files that it comes with.
UNSPLIT = {
    "marks": [("images/{}.jpg", "marks/{}.png")],
    "capitals": [("Images/A{}.JPG", "GT/a{}.PNG")],
    "wrapped": [
        (
            "crack_segmentation/Images and Masks/img/{}.jpg",
            "crack_segmentation/Images and Masks/Labels/{}.png",
        )
    ],
    "cherry": [("RGB Imagaes/RGB_Image_Filename_{}.jpg", "Masks/Mask_Image_Filename_{}.png")],
    "traced": [("root_images/{}.jpg", "trace_images/{}.png")],
    "photos of traces": [("traces/{}.jpg", "masks/{}.png")],
    "unnamed photos": [("leaves/{}.jpg", "annotations/{}.png")],
    "unnamed masks": [("images/{}.jpg", "crowns/{}.png")],
    "input and output": [
        ("road_segmentation_ideal/input/{}.png", "road_segmentation_ideal/output/{}.png")
    ],
    "odd names": [
        (
            "images/Érable v1.2 ({}) .jpeg",
            unicodedata.normalize("NFD", "masks/Érable v1.2 ({}).png"),
        )
    ],
    "suffixes": [("images/{}_image.jpg", "masks/{}_mask.png")],
    "any suffix": [("images/im{}_leftImg8bit.png", "gt/im{}_L.png")],
    "double extension": [("images/a{}.jpg", "masks/a{}.jpg.png")],
    "padding": [("images/img{}.jpg", "masks/00{}.png")],
    "one folder": [("{}.jpg", "{}_mask.png")],
    "one folder, two suffixes": [("all/{}_sat.jpg", "all/{}_mask.png")],
    "one folder, prefix": [("image{}.png", "mask{}.png")],
    "one folder, any suffix": [("a{}.png", "a{}_m.png")],
    "one folder, by format": [("a{}.jpg", "a{}.png")],
    "masks below photos": [("{}.jpg", "masks/{}.png")],
    "folder per pair": [("case{}/img.png", "case{}/label.png", "case{}/label_viz.png")],
    "folders per pair": [("case{}/images/a.png", "case{}/masks/a.png")],
    "species inside": [
        ("images/oak/{}.jpg", "masks/oak/{}.png"),
        ("images/elm/{}.jpg", "masks/elm/{}.png"),
    ],
    "species outside": [
        ("oak/images/{}.jpg", "oak/masks/{}.png"),
        ("elm/images/{}.jpg", "elm/masks/{}.png"),
    ],
    "species, flat masks": [
        ("images/oak/o{}.jpg", "masks/o{}.png"),
        ("images/elm/e{}.jpg", "masks/e{}.png"),
    ],
    "CHASE_DB1": [
        (f"Image_0{{}}{eye}.jpg", f"Image_0{{}}{eye}_1stHO.png", f"Image_0{{}}{eye}_2ndHO.png")
        for eye in "LR"
    ],
    "HRF": [
        (f"images/0{{}}_{kind}.JPG", f"manual1/0{{}}_{kind}.tif", f"mask/0{{}}_{kind}_mask.tif")
        for kind in ("dr", "g", "h")
    ],
    "DRIVE in three folders": [
        ("images/2{}_training.tif", "manual/2{}_manual1.gif", "mask/2{}_training_mask.gif")
    ],
    "DRIVE in one folder": [("2{}_training.tif", "2{}_manual1.gif", "2{}_training_mask.gif")],
    "Supervisely": [
        (
            "ds0/img/a{}.jpg",
            "ds0/masks_machine/a{}.png",
            "ds0/masks_human/a{}.png",
            "ds0/masks_instances/a{}/crack_1.png",
        )
    ],
    "phone": [("a{}.heic", "a{}.png")],
    "CFD": [("cracks/image/00{}.jpg", "cracks/groundTruth/00{}_label.PNG")],
    "labelme": [
        (
            "JPEGImages/{}.jpg",
            "SegmentationClass/{}.png",
            "SegmentationClassVisualization/{}.jpg",
            "SegmentationObject/{}.png",
        )
    ],
}
SPLIT = {
    "TreeCrown": ("S/images/{}.jpg", "S/masks/{}.png", "train", "validation", "test"),
    "splits inside": ("img_dir/S/{}.jpg", "ann_dir/S/{}.png", "Training", "Val", "Testing"),
    "CamVid": ("S/{}.png", "Sannot/{}.png", "train", "val", "test"),
    "CamVid on Kaggle": ("CamVid/S/{}.png", "CamVid/S_labels/{}_L.png", "train", "val", "test"),
    "DeepCrack": ("S_img/{}.jpg", "S_lab/{}.png", "train", "val", "test"),
    "CRACK500 crops": ("Scrop/2016_{}_1.jpg", "Scrop/2016_{}_1.png", "train", "val", "test"),
    "CRACK500": ("Sdata/2016_{}.jpg", "Sdata/2016_{}_mask.png", "train", "val", "test"),
    "Roboflow": (
        "S/S{}_jpg.rf.0a1b2c3d4e5f67890a1b.jpg",
        "S/S{}_jpg.rf.0a1b2c3d4e5f67890a1b_mask.png",
        "train",
        "valid",
        "test",
    ),
    "ISIC": (
        "ISIC_Task1-2_S_Input/I_{}.jpg",
        "ISIC_Task1_S_GroundTruth/I_{}_segmentation.png",
        "Training",
        "Validation",
        "Test",
    ),
    "Cityscapes": (
        "leftImg8bit/S/ulm/ulm_00000{}_000019_leftImg8bit.png",
        "gtFine/S/ulm/ulm_00000{}_000019_gtFine_labelIds.png",
        "gtFine/S/ulm/ulm_00000{}_000019_gtFine_instanceIds.png",
        "gtFine/S/ulm/ulm_00000{}_000019_gtFine_color.png",
        "train",
        "val",
        "test",
    ),
    "years": ("images/S2017/{}.jpg", "masks/S2017/{}.png", "train", "val", "test"),
    "in the names": ("images/{}_S.tif", "masks/{}_S.png", "training", "val", "test"),
    "FIVES": ("S/Original/{}_A.png", "S/Ground truth/{}_A.png", "train", "val", "test"),
}


def build(root, parts):
    """Write six pairs for each part, all different. Returns the pairs to expect."""
    expected = set()
    for part, (image, mask, *others) in enumerate(parts):
        for number in range(6):
            names = [name.format(number) for name in (image, mask, *others)]
            for name in names[1:]:
                write(root, names[0], name, [6 * part + number])
            expected.add((root / names[0], root / names[1]))
    return expected


def found(dataset):
    return {(pair.image, pair.mask) for pair in dataset.pairs}


@pytest.mark.parametrize("layout", UNSPLIT)
def test_layout_is_paired_as_it_is(tmp_path, layout):
    expected = build(tmp_path, UNSPLIT[layout])
    dataset = load(tmp_path)
    assert found(dataset) == expected
    assert "Warning" not in notes(dataset)
    assert len({pair.stratum for pair in dataset.pairs}) == (2 if "species" in layout else 1)


@pytest.mark.parametrize("layout", SPLIT)
def test_published_split_is_kept(tmp_path, layout):
    *forms, train, val, test = SPLIT[layout]
    parts = [[spelled(form, name) for form in forms] for name in (train, val, test)]
    expected = build(tmp_path, parts)
    dataset = load(tmp_path)
    assert found(dataset) == expected
    assert "Warning" not in notes(dataset)
    for split, (image, *_) in zip(("train", "val", "test"), parts, strict=True):
        photos = {pair.image for pair in dataset.pairs if pair.split == split}
        assert photos == {tmp_path / image.format(number) for number in range(6)}


def spelled(form, split):
    return form.replace("ISIC", "isic").replace("S", split).replace("isic", "ISIC")


def test_drive_uses_the_first_annotator_and_never_the_field_of_view(tmp_path):
    training = ("training/images/2{}_training.tif", "training/1st_manual/2{}_manual1.gif")
    test = ("test/images/0{}_test.tif", "test/1st_manual/0{}_manual1.gif")
    expected = build(
        tmp_path,
        [
            (*training, "training/mask/2{}_training_mask.gif"),
            (*test, "test/2nd_manual/0{}_manual2.gif", "test/mask/0{}_test_mask.gif"),
        ],
    )
    dataset = load(tmp_path)
    assert found(dataset) == expected
    assert "Using the masks named '1st_manual'" in notes(dataset)
    assert "val, carved out of train" in notes(dataset)
    assert {pair.split for pair in dataset.pairs if "test" in pair.name} == {"test"}

    for folder in ("1st_manual", "2nd_manual"):  # As the challenge's own download comes.
        shutil.rmtree(tmp_path / "test" / folder)
    dataset = load(tmp_path)
    assert {pair.mask.parent.name for pair in dataset.pairs} == {"1st_manual"}
    assert "test/images (6 images)" in notes(dataset)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (
            ("stare-images/im000{}.ppm", "labels-vk/im000{}.vk.ppm", "labels-ah/im000{}.ah.ppm"),
            "vk",
        ),
        (("img/a{}.png", "gt/a{}_gtFine_labelIds.png", "gt/a{}_gtFine_other.png"), "labelIds"),
    ],
)
def test_equal_sets_of_masks_ask_which_one(tmp_path, files, name):
    expected = build(tmp_path, [files])
    with pytest.raises(UserError, match="--mask-name"):
        load(tmp_path)
    assert found(load(tmp_path, mask_name=name)) == expected


@pytest.mark.parametrize(
    "layout",
    [
        ("images/S/N{}.jpg", "masks/S/N{}.png"),
        ("S/images/N{}.jpg", "S/masks/N{}.png"),
        ("images/S/N{}.jpg", "masks/N{}.png"),
        ("S/N{}.jpg", "S/N{}_mask.png"),
        ("images/S_N{}.jpg", "masks/S_N{}.png"),
    ],
)
@pytest.mark.parametrize(
    "site", ["load test", "VIS", "lab", "road marks", "train station", "test 2", "raw"]
)
def test_a_word_in_the_name_of_a_site_is_no_role_and_no_split(tmp_path, layout, site):
    parts = [
        [form.replace("N", letter).replace("S", name) for form in layout]
        for name, letter in (("bridge deck", "a"), (site, "b"))
    ]
    expected = build(tmp_path, parts)
    dataset = load(tmp_path)
    assert found(dataset) == expected
    assert "published" not in notes(dataset)


@pytest.mark.parametrize("masks", ["masks/{}.png", "{}_mask.png", "{}_m.png", "{}.png"])
def test_photos_with_no_mask_are_left_out_or_taken_as_background(tmp_path, masks):
    write(tmp_path, "{}.jpg", masks, range(6))
    write(tmp_path, "{}.jpg", None, range(6, 30))
    dataset = load(tmp_path)
    assert [pair.image.stem for pair in dataset.pairs] == list("012345")
    assert "--unlabelled empty" in notes(dataset)
    samples, reading, _ = check_dataset(DataOptions(tmp_path, unlabelled="empty"))
    assert (
        sorted(foreground_share(s.mask_facts, reading) > 0 for s in samples)
        == [False] * 24 + [True] * 6
    )


def test_a_folder_of_objects_for_each_photo_is_joined(tmp_path):
    for name in ("3fa8", "c0de"):
        write(tmp_path, "case{}/images/scan.png", f"case{{}}/masks/{name}.png")
    assert [len(pair.form.parts) for pair in load(tmp_path, extra_masks="join").pairs] == [1] * 6


def test_voc_lists_give_the_split(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    write(root, "JPEGImages/oak (1).{}.jpg", "SegmentationClass/oak (1).{}.png", range(9))
    write(root, "JPEGImages/boxes only {}.jpg", None, [20])
    lists = {"train": range(5), "val": range(5, 7), "test": range(7, 9), "trainval": range(7)}
    for task in ("Segmentation", "Main"):
        (root / "ImageSets" / task).mkdir(parents=True)
    (root / "ImageSets/Main/train.txt").write_text("oak (1).8\n")
    for split, numbers in lists.items():
        text = "".join(f"oak (1).{number} \r\n" for number in numbers)
        (root / f"ImageSets/Segmentation/{split}.txt").write_text(text + "\n", "utf-8-sig")
    dataset = load(tmp_path)
    assert [pair.split for pair in dataset.pairs] == ["train"] * 5 + ["val"] * 2 + ["test"] * 2
    assert "boxes only 20.jpg" in notes(dataset)


def test_a_whole_set_beside_its_split_copy_is_not_used_twice(tmp_path):
    write(tmp_path, indices=range(8))
    write(tmp_path, "train/images/t{}.png", "train/masks/t{}.png", range(6))
    write(tmp_path, "test/images/t{}.png", "test/masks/t{}.png", range(6, 8))
    dataset = load(tmp_path)
    assert len(dataset.pairs) == 8
    assert "no part of the published split" in notes(dataset)


def test_clutter_is_passed_over_and_unpaired_files_are_named(tmp_path):
    write(tmp_path, "images/RGB_{}.jpg", "masks/Seg_{}_v2.png", range(8))
    (tmp_path / "__MACOSX/images").mkdir(parents=True)
    for name in (".DS_Store", "images/._RGB_0.jpg", "masks/Thumbs.db", "__MACOSX/images/RGB_1.jpg"):
        (tmp_path / name).write_bytes(b"\0\5")
    (tmp_path / "images/loop").symlink_to(tmp_path)
    assert "Warning" not in notes(load(tmp_path))
    write(tmp_path, "images/logo.png", "masks/Seg_99_v2.png", [9])
    dataset = load(tmp_path)
    assert len(dataset.pairs) == 8
    assert "logo.png" in notes(dataset) and "Seg_99_v2.png" in notes(dataset)


def test_equal_names_of_different_species_are_never_paired(tmp_path):
    write(tmp_path, "images/oak/{}.png", "masks/oak/{}.png")
    write(tmp_path, "images/elm/{}.png", "masks/ash/{}.png", range(6, 12))
    assert {pair.image.parent.name for pair in load(tmp_path).pairs} == {"oak"}


def test_two_named_folders_give_what_their_parent_gives(tmp_path):
    write(tmp_path)
    named = load(images=tmp_path / "images", masks=tmp_path / "masks")
    assert named.fingerprint == load(tmp_path).fingerprint


def test_unknown_annotations_and_archives_get_their_own_advice(tmp_path):
    write(tmp_path, "train/{}.jpg", None)
    (tmp_path / "train/_annotations.coco.json").write_text("{}")
    (tmp_path / "im0001.ah.ppm.gz").write_text("")
    with pytest.raises(UserError, match=r"LabelMe's, COCO's.*Unpack.*--images DIR"):
        load(tmp_path)


@pytest.mark.parametrize("numbers", [[1], [10, 11], [1, 10, 105], [20, 3]])
def test_a_few_predictions_pair_with_all_the_masks(numbers):
    masks = [Path(f"truth/Mask_Image_Filename_{number}.png") for number in range(120)]
    predictions = [Path(f"out/RGB_Image_Filename_{number}.png") for number in numbers]
    pairs, left_over, right_over = pair_files(predictions, masks)
    assert dict(pairs) == {path: masks[n] for path, n in zip(predictions, numbers, strict=True)}
    assert (left_over, len(right_over)) == ([], 120 - len(numbers))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (["a.jpg", "a.png"], ["a.png"]),
        (["oak_1.jpg", "oak_2.jpg", "elm_1.jpg", "elm_2.jpg"], ["1.png", "2.png"]),
        (["t_101.jpg", "t_102.jpg"], ["t_201.png", "t_202.png"]),
    ],
)
def test_doubtful_names_stay_unpaired(left, right):
    assert pair_files([*map(Path, left)], [*map(Path, right)])[0] == []


@pytest.mark.parametrize(
    ("name", "foreground", "count"), [("cherry", "all", 162), ("marble", None, 246)]
)
def test_real_folders_work_as_they_are(real_data, name, foreground, count):
    counts = Counter(pair.split for pair in load(real_data / name, foreground=foreground).pairs)
    assert counts.total() == count
    assert [counts["val"], counts["test"]] == pytest.approx([count / 5] * 2, abs=3)


def test_camvid_asks_for_the_foreground_and_keeps_its_split(real_data):
    with pytest.raises(UserError, match="--foreground"):
        load(real_data / "camvid")
    dataset = load(real_data / "camvid", foreground=5, ignore=11)
    assert all(pair.split == pair.image.parent.name for pair in dataset.pairs)
