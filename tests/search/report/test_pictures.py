import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.synthetic_run import add_pictures, write_run
from search.report.findings import gather
from search.report.pictures import choose_cases, draw_gallery
from search.results.folder import load_run
from spaces.candidate import Architecture
from tests.search.results.runs import edit, edit_info


@pytest.fixture
def striped(tmp_path):
    """ExG models, on photos whose top half is green and masks whose left half is true."""
    add_pictures(write_run(tmp_path, trials=8, pairs=5), 32, Architecture("exg", resolution=32))
    photo, mask = np.full((64, 96, 3), 100, np.uint8), np.zeros((64, 96), np.uint8)
    photo[:32, :, 1], mask[:, :48], mask[:, 80:] = 200, 1, 2
    for pair in load_run(tmp_path).split.to_pylist():
        Image.fromarray(photo).save(pair["image"])
        Image.fromarray(mask).save(pair["mask"])
    edit_info(tmp_path, data={"reading": {"foreground": ["1"], "ignore": ["2"]}, "notes": []})
    return tmp_path


def outcomes(folder, points):
    photo = draw_gallery(gather(load_run(folder))).photos[0]
    layers = [
        Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))).convert("RGBA")
        for uri in (photo.truth, next(iter(photo.masks.values())))
    ]
    names = {(255, 255): "Hit", (255, 0): "Missed", (0, 255): "False alarm", (0, 0): None}
    return [names[tuple(layer.getpixel(point)[3] for layer in layers)] for point in points]


def test_overlay_colours_each_outcome_and_no_ignored_pixel(striped):
    points = [(10, 10), (10, 50), (60, 10), (60, 50), (90, 10)]
    assert outcomes(striped, points) == ["Hit", "Missed", "False alarm", None, None]


def test_mask_turns_as_it_did_in_the_search(striped):
    edit(striped, "split", lambda rows: [row | {"mask_turn": 3} for row in rows])
    assert outcomes(striped, [(60, 10), (30, 10)]) == ["Hit", "False alarm"]


def test_damaged_model_is_left_out_with_a_note(striped):
    found = gather(load_run(striped))
    first, *others = (row["trial_id"] for row in found.featured())
    found.run.model_path(first).write_bytes(b"half")
    gallery = draw_gallery(found)
    assert set(gallery.photos[0].masks) == set(others) != set()
    assert "damaged" in gallery.faults[first]


def test_without_time_or_room_only_the_pick_and_the_trials_asked_for_are_drawn(striped):
    run = load_run(striped)
    pick = run.pick().trial_id
    other = max(run.saved_trials() - {pick})
    assert set(draw_gallery(gather(run), room=0).photos[0].masks) == {pick}
    assert set(draw_gallery(gather(run, [other]), seconds=0).photos[0].masks) == {pick, other}


def test_cross_validated_run_shows_photos_that_no_model_trained_on(striped):
    edit_info(striped, settings={"folds": 3})
    run = load_run(striped)
    tested = [Path(row["image"]).name for row in run.split.to_pylist() if row["split"] == "test"]
    assert [photo.name for photo in draw_gallery(gather(run)).photos] == tested


def test_cases_include_the_image_that_only_one_model_fails():
    signed_values = {f"{i}": {1: i / 10, 2: i / 10} for i in range(1, 10)} | {
        "odd": {1: 0.9, 2: 0.05}
    }
    assert list(choose_cases(signed_values, [1, 2]).items()) == [
        ("5", "Typical"),
        ("1", "Hardest"),
        ("9", "Easiest"),
        ("odd", "Hardest for #2"),
        ("2", "Hard"),
    ]
