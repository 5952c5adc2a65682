"""`segfront flops`, `models` and `export`."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from click.testing import CliRunner

from benchmarks.synthetic_run import write_run
from search.cli.main import main
from search.results.folder import load_run
from tests.trainables.models.cases import listed_pairs, tiny
from trainables.data.demo import write_demo
from trainables.metrics.thresholds import THRESHOLDS
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, save_model


def segfront(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def record(*arguments):
    result = segfront(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_flops_takes_the_papers_spellings():
    cost = record("flops", "U-Net++", "ResNet34", "--resolution", 256)
    assert cost["gflops"] == pytest.approx(18.45, rel=0.01)
    assert cost["params"] == 26_078_609


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flops", "unet"], "needs a backbone"),
        (["flops", "unet", "resnet43"], "Did you mean 'resnet34'"),
        (["flops", "fpn", "resnet18", "--resolution", 100], "multiple of 32"),
        (["export", "nowhere", "--out", "trials.parquet"], "ends in .onnx"),
    ],
)
def test_mistake_gets_one_message(arguments, message):
    result = segfront(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_models_lists_the_tested_pairs_and_a_reason_for_the_others():
    rows = record("models")
    working = [(row["head"], row["backbone"]) for row in rows if row["works"]]
    assert working == [(pair.head, pair.backbone) for pair in listed_pairs()]
    assert ["dilated" in row["reason"] for row in rows if not row["works"]] == [True] * 4


def run_with_model(folder, architecture):
    """A run whose photos are gone, the id of its pick, and that trial's model."""
    run = load_run(write_run(folder))
    trial = run.pick().trial_id
    model = build_model(architecture, pretrained=False).eval()
    card = ModelCard(architecture, trial, recall_curve=(1 - THRESHOLDS).tolist())
    save_model(run.model_path(trial), model.state_dict(), card)
    return run, trial, model


def test_run_copied_without_its_photos_exports_a_file_that_stands_alone(tmp_path):
    run, trial, model = run_with_model(tmp_path / "run", tiny("pspnet", "mobilenetv3_small"))
    out = tmp_path / "new folder" / "drone.onnx"
    result = record("export", run.path, "--out", out, "--recall", 0.9)
    assert result["latency_ms"] > 0
    assert Path(result["checked_on"]).name == "astronaut.png"
    assert list(out.parent.iterdir()) == [out]
    assert b"trainables" not in out.read_bytes()

    import onnxruntime  # Only now, since the command has turned its telemetry off.

    session = onnxruntime.InferenceSession(out)
    facts = session.get_modelmeta().custom_metadata_map
    assert facts["trial_id"] == str(trial)
    assert 0.085 < float(facts["threshold"]) <= 0.1
    image = torch.rand(1, 3, 64, 64)
    (probabilities,) = session.run(["probabilities"], {"image": image.numpy()})
    np.testing.assert_allclose(probabilities, model(image).sigmoid().detach(), atol=1e-5)


def test_export_is_checked_on_a_validation_photo(tmp_path):
    run, trial, _ = run_with_model(tmp_path / "run", tiny("ndi"))
    write_demo(tmp_path, count=1, size=64)
    split = pq.read_table(run.path / "split.parquet").to_pylist()
    wanted = Path([row["image"] for row in split if row["split"] == "val"][-1])
    wanted.parent.mkdir(parents=True, exist_ok=True)
    next((tmp_path / "images").iterdir()).rename(wanted)
    result = record("export", run.path, "--trial", trial, "--out", tmp_path / "index.onnx")
    assert result["checked_on"] == str(wanted)
