import cv2
import numpy as np
import pytest

from tests.trainables.data.sets import load, save
from trainables.data.profile import DataProfile


def survey_of(folder, width=6, spread=np.pi, sky=0):
    """Lines at angles of up to `spread` from upright, under a top half that is `sky` lighter."""
    rng = np.random.default_rng(0)
    for index in range(20):
        mask = np.zeros((300, 400), np.uint8)
        for column in range(40, 400, 80):
            angle = rng.uniform(-spread, spread)
            box = cv2.boxPoints(((column, rng.uniform(70, 230)), (width, 120), np.degrees(angle)))
            cv2.fillConvexPoly(mask, box.round().astype(np.int32), 255)
        photo = rng.integers(0, 100, (300, 400, 3), np.uint8)
        photo[:150] += sky
        save(folder / "images" / f"{index}.png", photo)
        save(folder / "masks" / f"{index}.png", mask)
    dataset = load(folder)
    return DataProfile(dataset.samples, dataset.reading, None)


@pytest.mark.parametrize("width", [3, 12])
def test_the_stroke_width_is_that_of_the_lines_and_sets_what_survives(tmp_path, width):
    profile = survey_of(tmp_path, width)
    assert profile.stroke_width == pytest.approx(width + 1, rel=0.15)
    kept = profile.thin_survival([0.4 / width, 4 / width], profile.thin_width()[0])
    assert kept[0.4 / width] < 0.2 and kept[4 / width] > 0.9


@pytest.mark.parametrize(
    ("scene", "has_up"), [({}, False), ({"spread": 0.5}, True), ({"sky": 60}, True)]
)
def test_trunks_or_a_sky_give_a_scene_an_up(tmp_path, scene, has_up):
    assert survey_of(tmp_path, **scene).has_up is has_up


@pytest.mark.parametrize(
    ("name", "has_up", "thin"), [("cherry", True, (11, True)), ("marble", False, (15, True))]
)
def test_trees_have_an_up_and_cracks_none(real_data, name, has_up, thin):
    dataset = load(real_data / name, foreground="all")
    profile = DataProfile(dataset.samples, dataset.reading, None)
    assert (profile.has_up, profile.thin_width()) == (has_up, thin)
