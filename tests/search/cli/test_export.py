"""`segfront export`, on the kept run folders."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search import load_model, load_run
from tests.search.cli.test_models import record, segfront
from trainables.data.photos.decoding import read_photo
from trainables.inference.export.check import agreement
from trainables.inference.export.model import OnnxModel

ROOT = Path(__file__).parents[3]
KEPT = ROOT / "tests" / "runs"
PHOTO = KEPT / "format-2" / "data" / "images" / "tree_0000.png"
INDEX, TWIG = 0, 1  # The trials of format-2.


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr("trainables.inference.export.latency.SECONDS", 0)


def copied(name, folder, data=True):
    """A kept run. With `data` it finds its photos, and otherwise they are gone."""
    run = shutil.copytree(KEPT / name / "run", folder / name)
    rows = pq.read_table(run / "split.parquet")
    for key in ("image", "mask"):
        parent = KEPT / name / "data" if data else folder / "gone"
        paths = [str(parent.joinpath(*Path(path).parts[-2:])) for path in rows[key].to_pylist()]
        rows = rows.set_column(rows.column_names.index(key), key, pa.array(paths))
    pq.write_table(rows, run / "split.parquet")
    return run


@pytest.fixture
def run(tmp_path):
    return copied("format-2", tmp_path)


def facts_of(path):
    return onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(("block", "flags"), [(0, []), (1, ["--uint8"])])
def test_the_manuals_programs_give_predicts_mask(run, tmp_path, monkeypatch, block, flags):
    monkeypatch.chdir(tmp_path)
    result = record("export", run, "--trial", TWIG, "--out", "drone.onnx", *flags)
    assert result["checked_on"] in [
        r["image"] for r in load_run(run).pairs() if r["split"] == "val"
    ]
    assert result["iou_with_predict"] > 0.99 and result["input_size"] == "any"
    assert result["latency_ms"] > 0 and result["file_ms"] > 0
    photo, manual = cv2.resize(read_photo(PHOTO), (70, 45)), ROOT / "docs" / "export.md"
    cv2.imwrite("tree.png", photo[..., ::-1])
    programs, names = re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL), {}
    exec(programs[0] if block == 0 else programs[0].split("image =")[0] + programs[1], names)
    assert agreement(names["mask"] > 0, load_model(run, TWIG).mask(photo)) > 0.99


def test_an_old_run_without_its_photos_exports_and_its_old_recipe_still_works(tmp_path):
    run, out = copied("format-1", tmp_path, data=False), tmp_path / "new folder" / "drone.onnx"
    result, model = record("export", run, "--out", out), load_model(run)
    assert Path(result["checked_on"]).name == "astronaut.png"
    assert list(out.parent.iterdir()) == [out]
    side = int(facts_of(out)["resolution"])
    square = cv2.resize(read_photo(PHOTO), (side, side), interpolation=cv2.INTER_AREA)
    image = square.transpose(2, 0, 1)[None].astype(np.float32) / 255
    (logits,) = onnxruntime.InferenceSession(out).run(["logits"], {"image": image})
    np.testing.assert_allclose(logits[0, 0], model.logits(square), atol=1e-4)
    refused = segfront("export", run, "--out", out, "--int8")
    assert refused.exit_code == 2 and "leave out --int8" in refused.stderr


def test_size_zoom_and_recall_reach_the_file(run, tmp_path):
    out, model = tmp_path / "a.onnx", load_model(run, TWIG)
    options = ["export", run, "--trial", TWIG, "--out", out, "--size", "24x16"]
    assert "give --zoom 2." in segfront(*options).stderr
    result = record(*options, "--zoom", 2, "--recall", 0.99)
    assert onnxruntime.InferenceSession(out).get_inputs()[0].shape == [1, 3, 16, 24]
    assert float(facts_of(out)["threshold"]) == model.tuned(recall=0.99).threshold < model.threshold
    own = model.card.architecture
    flags = ["--depth", own.depth, "--decoder-width", own.decoder_width, "--scale", own.scale]
    assert result["gflops"] == record("flops", "twig", *flags, "--photo", "48x32")["gflops"]


@pytest.mark.parametrize("slower", [False, True])
def test_int8_is_scored_beside_float32_and_called_slower_where_it_is(
    run, tmp_path, monkeypatch, slower
):
    times = iter([2.0, 3.0 if slower else 1.0])
    monkeypatch.setattr(OnnxModel, "file_ms", lambda model, photo: next(times))
    out = tmp_path / "a.onnx"
    result = segfront("export", run, "--trial", TWIG, "--out", out, "--int8")
    assert ("is slower in int8" in result.stderr) == slower
    in_float, in_int8 = map(float, re.search(r"\nval_iou(.*)", result.stdout)[1].split())
    stored = load_run(run).trials["val_iou"][TWIG].as_py()
    assert in_float == pytest.approx(stored, abs=2e-3) and abs(in_int8 - in_float) < 0.05
    assert b"DequantizeLinear" in out.read_bytes()


def test_the_front_comes_with_a_script_that_times_it_without_segfront(run, tmp_path):
    out = tmp_path / "front"
    rows = record("export", run, "--front", "--out", out, "--uint8", "--zoom", 0.5, "--int8")
    assert [row["photo_size"] for row in rows] == ["96x96"] * 2
    assert [row["val_iou"] is None for row in rows] == [True, False]  # An index has no weights.
    script = out / "time_models.py"
    imported = re.findall(r"^ *(?:from|import) (\w+)", script.read_text(), re.MULTILINE)
    assert set(imported) - sys.stdlib_module_names == {"numpy", "onnxruntime"}
    (out / "torn.onnx").write_bytes((out / "trial_1.onnx").read_bytes()[:1000])
    done = subprocess.run(
        [sys.executable, script, "--threads", "1"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "torn.onnx is left out" in done.stderr
    times = json.loads((out / "latency.json").read_text())
    assert (times["format"], times["threads"]) == (1, 1) and times["machine"]
    assert [model["trial_id"] for model in times["models"]] == [INDEX, TWIG]
    for model in times["models"]:
        weights = (run / "models" / f"{model['trial_id']}.safetensors").read_bytes()
        assert model["weights_sha256"] == hashlib.sha256(weights).hexdigest()
        assert model["latency_ms"] > 0 and model["peak_memory_mb"] > 10
    done = subprocess.run([sys.executable, script, "--out", script], capture_output=True, text=True)
    assert done.returncode == 2 and "would overwrite" in done.stderr


def test_a_damaged_model_does_not_keep_the_rest_of_the_front_from_being_written(run, tmp_path):
    (run / "models" / f"{INDEX}.safetensors").write_bytes(b"torn")
    result = segfront("export", run, "--front", "--out", tmp_path / "front")
    assert result.exit_code == 1 and f"trial {INDEX} is left out" in result.stderr
    written = {path.name for path in (tmp_path / "front").iterdir()}
    assert written == {f"trial_{TWIG}.onnx", "time_models.py"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out trials.parquet", "ends in .onnx"),
        ("--out mine/trial_1.onnx", "would overwrite"),
        ("--front --out mine", "would overwrite"),
        ("--front --out script", "would overwrite"),
        ("--front --out others", "not of this front"),
        ("--front --out script/time_models.py", "is a file"),
        ("--front --out a.onnx", "names a folder"),
        ("--front --trial 1 --out new", "either --trial or --front"),
        ("--out a.onnx --size 1920", "such as 4032x3024"),
        ("--out a.onnx --size 90000x90000", "megapixels"),
        ("--out a.onnx --trial 1 --zoom 0.0001", "megapixels"),
        ("--front --out new --zoom nan", "a zoom above 0"),
        ("--out a.onnx --trial 1 --zoom 99", "a zoom above 0"),
        ("--out a.onnx --trial 0 --zoom 2", "would change nothing"),
        ("--out a.onnx --trial 0 --int8", "no weights to quantise"),
        ("--out a.onnx --trial 9", "no such trial"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(tmp_path, monkeypatch, options, message):
    run = copied("format-2", tmp_path)
    monkeypatch.chdir(tmp_path)
    for name in ("mine/trial_1.onnx", "script/time_models.py", "others/own.onnx"):
        Path(name).parent.mkdir()
        Path(name).write_text("mine")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    result = segfront("export", run, *options.split())
    assert result.exit_code == 2 and message in result.stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
