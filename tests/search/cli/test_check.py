import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from search.cli.main import main
from tests.trainables.data.sets import clean_masks, load, notes, save, write


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


def test_check_reports_what_a_run_would_read(tmp_path):
    result = check(write(tmp_path / "data"), "--format=json", "--resolution=16", "--resolution=64")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["pairs"], record["problems"]) == (0, 6, [])
    assert record["splits"] == {"train": 4, "val": 1, "test": 1}
    assert record["foreground_share"] == pytest.approx(clean_masks().mean())
    assert record["thin_survival"]["16"] < 0.6 < 0.9 < record["thin_survival"]["64"]
    with Image.open(record["contact_sheet"]) as sheet:
        red, green, blue = np.asarray(sheet).astype(int).T
    assert ((red - green > 80) & (blue - green > 60)).mean() > 0.02


def test_check_lists_every_problem_in_one_pass(tmp_path):
    write(tmp_path, "images/t{}.jpg", indices=range(12))
    photo = tmp_path / "images/t0.jpg"
    photo.write_bytes(photo.read_bytes()[:900])
    (tmp_path / "images/t1.jpg").write_text("version https://git-lfs.github.com/spec/v1\noid 1\n")
    (tmp_path / "masks/t2.png").write_bytes(b"")
    save(tmp_path / "masks/t3.png", np.zeros((10, 20), np.uint8))
    (tmp_path / "masks/t4.png").unlink()
    causes = ("t0.jpg is truncated", "t1.jpg is a Git LFS pointer", "t2.png is an empty file")
    causes += ("t3.png is 20x10 but", "t4.jpg")
    for output_format in ("table", "json", "csv"):
        result = check(tmp_path, "--format", output_format)
        assert result.exit_code == 2
        assert all(cause in result.stdout for cause in causes)
    dataset = load(tmp_path, skip_bad=True)
    assert len(dataset.pairs) == 7
    assert all(cause in notes(dataset) for cause in causes)


def test_too_few_images_and_a_missing_folder_are_the_users_mistake(tmp_path):
    few, missing = check(write(tmp_path, indices=range(2))), check(tmp_path / "nowhere")
    assert (few.exit_code, missing.exit_code) == (2, 2)
    assert "Too few images" in few.stdout and "nowhere does not exist" in missing.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_an_image_past_the_pixel_limit_is_refused_under_a_memory_cap(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    write(tmp_path, indices=range(8))
    for name, side in (("images/t0.png", 13_000), ("masks/t1.png", 200_000)):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        pixels = chunk(b"IDAT", zlib.compress(bytes(1000)))
        (tmp_path / name).write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    capped = 'ulimit -d 600000; OPENBLAS_NUM_THREADS=1 exec "$0" -m search check "$1"'
    result = subprocess.run(
        ["sh", "-c", capped, sys.executable, tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert result.stdout.count("has more than 100,000,000 pixels") == 2
    assert result.stderr.startswith("Error: A run would refuse")
