import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from PIL import Image

from search.cli.main import main


def measure(*arguments):
    return CliRunner().invoke(main, ["measure", *map(str, arguments)])


def rows_of(*arguments):
    result = measure(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def masks(tmp_path):
    """A bar of 100 x 5 pixels, under a name that looks like a formula, and an empty mask."""
    folder, pixels = tmp_path / "masks", np.zeros((40, 120), np.uint8)
    (folder / "overlays").mkdir(parents=True)
    for name in ("empty.png", "overlays/empty.jpg"):
        Image.fromarray(pixels).save(folder / name)
    pixels[10:15, 10:110] = 255
    Image.fromarray(pixels).save(folder / "=1+2.png")
    return folder


def test_each_mask_gets_a_row_in_the_pixel_sizes_unit(masks):
    bar, empty = rows_of(masks, "--pixel-size", "0.05mm")
    figures = {"length": 5, "area": 1.25, "width_mean": 0.25, "width_max": 0.25}
    figures |= {"components": 1, "tips": 2, "junctions": 0}
    assert {name: bar[name] for name in figures} == pytest.approx(figures, rel=0.01)
    assert empty == {"image": "empty.png", **dict.fromkeys(figures, 0), "unit": "mm"}
    assert rows_of(masks / "empty.png")[0]["length"] == 0


@pytest.mark.parametrize(
    ("text", "side", "unit"),
    [("254dpi", 0.1, "mm"), ("2 \N{MICRO SIGN}m", 2, "um"), ("1e-2M/px", 0.01, "m")],
)
def test_a_pixel_size_is_read_as_people_write_it(masks, text, side, unit):
    bar, _ = rows_of(masks, "--pixel-size", text)
    assert (bar["area"], bar["unit"]) == (pytest.approx(500 * side**2), unit)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3furlong", "unknown unit 'furlong'"),
        ("0.05", "no unit"),
        *((text, "not a pixel size") for text in ("0mm", "-1mm", "0,05mm", "1e999m", "mm", "")),
    ],
)
def test_an_unusable_pixel_size_is_explained(masks, text, message):
    result = measure(masks, "--pixel-size", text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_files_hold_the_same_rows_and_a_formula_stays_text(masks, tmp_path):
    for name in ("a.csv", "a.json", "a.parquet"):
        assert measure(masks, "--out", tmp_path / name).exit_code == 0
    rows = rows_of(masks)
    assert json.loads((tmp_path / "a.json").read_text()) == rows
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == rows
    text = (tmp_path / "a.csv").read_text()
    assert text == measure(masks, "--format", "csv").stdout
    assert [row["image"] for row in csv.DictReader(text.splitlines())] == ["'=1+2.png", "empty.png"]


@pytest.mark.parametrize(("name", "message"), [("a.csv", "exists"), ("a.xlsx", "must end in")])
def test_no_file_is_overwritten(masks, tmp_path, name, message):
    (tmp_path / name).write_text("mine")
    assert message in measure(masks, "--out", tmp_path / name).stderr
    assert (tmp_path / name).read_text() == "mine"


def test_one_class_of_several_is_measured_on_request(tmp_path):
    pixels = np.zeros((40, 120), np.uint8)
    pixels[5:10, :100], pixels[20:25, :50] = 2, 3
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert rows_of(tmp_path, "--foreground", "3")[0]["area"] == 250
    assert rows_of(tmp_path, "--foreground", "all")[0]["area"] == 750


def test_photos_are_not_measured_as_masks(trees):
    result = measure(trees / "images")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "looks like a photo" in result.stderr
