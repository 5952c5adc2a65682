import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from search.cli.main import main
from spaces.catalog.metrics import METRICS
from tests.trainables.metrics.test_scoring import CASES, drawn
from trainables.data.demo import draw_tree

PHOTO, TREE = draw_tree(96, np.random.default_rng(0))
SHARE = float(np.mean(TREE > 0))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pred", "truth"):
        (tmp_path / name).mkdir()


def save(path, pixels):
    Image.fromarray(pixels).save(path)


def score(*options):
    return CliRunner().invoke(main, ["score", "pred", "truth", "--format", "json", *options])


def means(*options):
    result = score(*options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_worked_cases_have_their_values_as_files(case):
    save("pred/a.png", drawn(case["prediction"]))
    save("truth/a.png", drawn(case["truth"]))
    scores = means()
    assert list(scores) == list(METRICS)
    assert scores == pytest.approx(scores | case["expected"], abs=1e-6)


def test_predictions_for_some_of_the_truth_are_scored_and_that_is_said():
    for number in range(4):
        save(f"truth/label_{number}.png", np.roll(TREE, 9 * number, axis=1))
    save("pred/image_2.png", np.roll(TREE, 18, axis=1))
    save("pred/image_3.png", 0 * TREE)
    save("pred/image_9.png", TREE)
    result = score("--per-image", "--metrics", "IoU")
    assert json.loads(result.stdout) == [
        {"image": "image_2.png", "iou": 1.0},
        {"image": "image_3.png", "iou": 0.0},
    ]
    assert "Scoring 2 of the 4 true masks" in result.stderr
    assert "1 of 3 predictions are left out" in result.stderr


@pytest.mark.parametrize(
    ("prediction", "precision", "recall"),
    [(0 * TREE, 0, 0), (0 * TREE + 255, SHARE, 1), (255 - TREE, 0, 0), (TREE // 255, 1, 1)],
    ids=["empty", "white", "inverted", "ones"],
)
def test_a_prediction_is_read_as_what_it_is(prediction, precision, recall):
    save("pred/a.png", prediction)
    save("truth/a.png", TREE)
    assert means("--metrics", "precision,recall") == pytest.approx(
        {"precision": precision, "recall": recall}
    )


@pytest.mark.parametrize("form", ["white", "jpeg", "classes"])
def test_foreground_and_ignore_choose_among_the_truths_classes(form):
    classes = np.arange(12, dtype=np.uint8).repeat(8)[None].repeat(32, axis=0)
    save("truth/a.png", classes)
    predicted = np.isin(classes, [4, 5, 11])
    if form == "classes":
        save("pred/a.png", np.where(predicted, np.uint8(5), classes))
    else:
        save(f"pred/a.{'jpg' if form == 'jpeg' else 'png'}", predicted * np.uint8(255))
    assert means("--foreground", "5", "--ignore", "11")["iou"] == 0.5
    assert "--foreground" in score().stderr


def test_white_predictions_are_foreground_where_the_truth_ignores_white():
    save("truth/a.png", np.where(np.roll(TREE, 5) > TREE, np.uint8(255), TREE // 255))
    save("pred/a.png", TREE | np.roll(TREE, 5))
    assert means("--ignore", "255")["iou"] == 1


def test_a_class_that_only_the_unscored_masks_hold_is_no_error():
    save("truth/a.png", TREE // 255)
    save("truth/b.png", TREE // 255 * 5)
    save("pred/a.png", 0 * TREE)
    assert means("--foreground", "5", "--metrics", "iou,recall") == {"iou": None, "recall": None}


@pytest.mark.parametrize("mask_name", ["a_mask.png", "a.png"])
def test_photos_beside_the_true_masks_are_not_taken_for_them(mask_name):
    save("truth/a.jpg", PHOTO)
    save(f"truth/{mask_name}", TREE)
    save("pred/a.png", TREE)
    assert means()["iou"] == 1


def test_a_mask_whose_name_begins_anothers_is_not_taken_for_a_photo():
    for name in "abcdef":
        save(f"truth/{name}.png", TREE)
        save(f"truth/{name}_flipped.png", TREE[:, ::-1])
    save("pred/a.png", TREE)
    assert means()["iou"] == 1


def test_thin_width_and_eval_size_decide_what_is_thin():
    bar = np.zeros((64, 64), np.uint8)
    bar[:, 8:16] = 255
    save("truth/a.png", bar)
    save("pred/a.png", bar)
    assert means()["ts_iou"] is None
    assert means("--thin-width", "9")["ts_iou"] == means("--eval-size", "32")["ts_iou"] == 1


def test_a_plugins_metric_is_scored_too(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from trainables.metrics.scoring import add_metric\n"
        "add_metric('share', lambda truth, prediction: prediction.mean())\n"
    )
    save("truth/a.png", TREE)
    save("pred/a.png", TREE)
    assert means("--plugin", "mine.py")["share"] == pytest.approx(SHARE)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, [], "pred holds no masks"),
        ({"other.png": TREE}, [], "No prediction has one true mask"),
        ({"a.png": TREE[:50, :40]}, [], "is 40x50 but truth/a.png is 96x90"),
        ({"a.png": TREE[:90].T}, [], "One is turned"),
        ({"a.png": TREE[:90]}, ["--metrics", "iuo"], "Did you mean 'iou'"),
        ({"a.png": TREE[:90]}, ["--foreground", "7"], "No mask holds --foreground 7"),
    ],
)
def test_a_mistake_gets_one_message(files, options, message):
    save("truth/a.png", TREE[:90])
    for name, pixels in files.items():
        save(f"pred/{name}", pixels)
    result = score(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
