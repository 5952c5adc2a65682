import json
import shlex
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from benchmarks.clips import write_video
from benchmarks.synthetic_run import write_run
from search.cli.main import main
from search.results.folder import load_run
from spaces.candidate import Architecture
from trainables.data.demo import write_demo
from trainables.inference.predictor import Predictor
from trainables.metrics.scoring import Truth, mean_scores, score
from trainables.metrics.thresholds import recall_curve
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, save_model

INDEX = Architecture("exg", resolution=64)


def photos_and_truths(run, split):
    for row in run.split.to_pylist():
        if row["split"] == split:
            yield row["image"], Truth(np.asarray(Image.open(row["mask"])) > 0, None, 9)


@pytest.fixture
def run(tmp_path):
    """A run with made-up trials, real photos, and a vegetation index as the pick's model."""
    folder = write_run(tmp_path / "my run", trials=20, pairs=10)
    settings = folder / "run.yaml"
    settings.write_text(settings.read_text().replace("thin_width: 5", "thin_width: 9"))
    write_demo(folder / "data", 10, 96)
    run = load_run(folder)
    trial = run.pick().trial_id
    path = run.model_path(trial)
    save_model(path, {}, ModelCard(INDEX, trial))
    model = Predictor.load(path)
    curves = [recall_curve(model.logits(p), truth) for p, truth in photos_and_truths(run, "val")]
    save_model(path, {}, ModelCard(INDEX, trial, recall_curve=np.mean(curves, axis=0).tolist()))
    return run


def predict(run, *arguments):
    out = run.path.parent / "my masks"
    return CliRunner().invoke(main, map(str, ["predict", run.path, *arguments, "--out", out]))


def run_printed_command(result):
    assert result.exit_code == 0, result.output
    (line,) = (line for line in result.stderr.splitlines() if "segfront score" in line)
    return json.loads(CliRunner().invoke(main, [*shlex.split(line)[1:], "--format=json"]).stdout)


def test_the_printed_command_scores_the_picks_masks_as_the_run_does(run):
    trial = run.pick().trial_id
    result = predict(run, "--split", "test", "--overlays", "--probabilities")
    assert f"No --trial given. Using trial {trial}," in result.stderr
    assert f"To reproduce trial {trial}'s test_* figures" in result.stderr
    model = Predictor.load(run.model_path(trial))
    expected = mean_scores(score(y, model.mask(p)) for p, y in photos_and_truths(run, "test"))
    scores = run_printed_command(result)
    assert scores == pytest.approx(scores | expected)


@pytest.mark.parametrize("wanted", [0.5, 0.9])
def test_a_wanted_recall_is_reached_on_the_validation_photos(run, wanted):
    result = predict(run, "--split", "val", "--recall", wanted)
    assert wanted <= run_printed_command(result)["recall"] < 1
    assert "To reproduce" not in result.stderr


@pytest.mark.parametrize(
    ("photos", "caveat"), [("", "trained on 6 of these"), ("tree_0003.png", "a whole split")]
)
def test_other_photos_are_not_said_to_reproduce_the_run(run, photos, caveat):
    result = predict(run, run.path / "data" / "images" / photos)
    assert caveat in result.stderr
    assert "To reproduce" not in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("eval_size: 1024", "eval_size: 48", "--eval-size 48\nThe test_* figures differ"),
        ("eval_size: 1024", "eval_size: trial", "the size of the model's input"),
        ("folds: null", "folds: 3", "first fold's model"),
        ("reading: {}", "reading: {foreground: ['#800000']}", "--foreground '#800000'"),
    ],
)
def test_the_printed_command_follows_the_runs_settings(run, old, new, said):
    settings = run.path / "run.yaml"
    settings.write_text(settings.read_text().replace(old, new))
    assert said in predict(run, "--split", "test").stderr


def test_masks_left_from_other_photos_are_pointed_out(run):
    predict(run, "--split", "val")
    result = predict(run, "--split", "test")
    assert "would read too: 2." in result.stderr
    assert "To reproduce" not in result.stderr


def test_a_run_without_its_data_still_predicts(run, tmp_path):
    shutil.move(run.path / "data" / "images", tmp_path / "new")
    shutil.rmtree(run.path / "data")
    result = predict(run, "--trial", run.pick().trial_id, tmp_path / "new")
    assert "TRUTH --thin-width 9" in result.stderr
    assert len(list((tmp_path / "my masks").iterdir())) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either IMAGES or --split"),
        (["--split", "test", "--trial", 99], "no such trial"),
        (["--split", "test", "--scales", "big"], "not a list"),
        (["--split", "test", "--recall", 90], "not in the range"),
        (["nowhere"], "does not exist"),
        (["--split", "test", "--zoom", 2], "would change nothing"),
        (["--split", "test", "--smooth"], "is for videos"),
        (["--split", "test", "--pixel-size", "1mm"], "are for --measure"),
        (["--split", "test", "--measure", "--pixel-size", "3furlong"], "unknown unit"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, tmp_path, arguments, message):
    result = predict(run, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "my masks").exists()


def measured(*paths):
    arguments = ["measure", *map(str, paths), "--pixel-size=2mm", "--format=json"]
    return json.loads(CliRunner().invoke(main, arguments).stdout)


def test_measuring_a_split_gives_measures_figures_and_their_errors(run, tmp_path):
    result = predict(run, "--split", "test", "--measure", "--pixel-size=2mm", "--format=json")
    rows, truths = json.loads(result.stdout), run.path / "data" / "masks"
    for row, own in zip(rows, measured(tmp_path / "my masks"), strict=True):
        (true,) = measured(truths / row["image"])
        assert row == row | own
        assert row["length_true"] == true["length"] > 0
        assert row["area_error"] == pytest.approx(abs(own["area"] / true["area"] - 1))
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("area "))
    assert f"{np.mean([row['area_error'] for row in rows]):.1%}" in line


def test_a_video_of_another_camera_gets_a_notice_its_flicker_and_a_row_a_frame(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr("search.cli.predict._LINE_SECONDS", 0)
    trial, twig = run.pick().trial_id, Architecture("twig", scale=0.5, depth=2, decoder_width=0.25)
    card = ModelCard(twig, trial, threshold=0.01, photo_shape=(192, 192))
    save_model(run.model_path(trial), build_model(twig, False).state_dict(), card)
    photo = np.asarray(Image.open(min(run.path.glob("data/images/*"))))
    video = write_video(tmp_path / "=flight.mp4", [photo] * 3)
    result = predict(run, video, "--smooth", "--measure")
    for said in ("give --zoom 2.", "Predicting: 2 of 3", "3 masks in", "% without smoothing"):
        assert said in result.stderr
    assert [line[:10] for line in result.stdout.splitlines()[2:]] == [
        f"00000{number}.png" for number in range(3)
    ]
    zoomed = predict(run, video, "--zoom", 2).stderr
    assert "at scale 1," in zoomed and "Warning" not in zoomed
