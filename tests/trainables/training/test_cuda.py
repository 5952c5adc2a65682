"""The CUDA path. These are skipped without a GPU."""

import gc

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.tasks import task_of
from spaces.candidate import Candidate
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.heads import HEADS
from tests import tiny
from trainables.inference.predictor import Predictor
from trainables.models.cost.flops import count
from trainables.training.distributed import ProcessGroup
from trainables.training.memory import CONTEXT_MB, estimate_mb, is_out_of_memory
from trainables.training.rung import train_rung
from trainables.training.work import Rung

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GPU = ProcessGroup(torch.device("cuda", 0))
EXACT = ProcessGroup(GPU.device, float32=True)
PAIRS = [
    *(("unet", backbone) for backbone in BACKBONES),
    *(
        (name, "resnet18" if head.takes_backbone else "none")
        for name, head in HEADS.items()
        if head.trains and name != "unet"
    ),
]


@pytest.fixture(scope="module")
def task(trees):
    return task_of(trees, [64, 128, 512, 0.75])


def train(task, candidate, path, group=GPU, **more):
    return train_rung(task, Rung(0, candidate, candidate.epochs, None, path, **more), group)


def peak_mb(action):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    action()
    return torch.cuda.max_memory_reserved() / 2**20


@pytest.mark.parametrize("topology", ["none", "cl_dice", "skeleton_recall"])
def test_the_losses_are_those_of_the_cpu(task, tmp_path, monkeypatch, topology):
    tiny.build_instead(monkeypatch, tiny.plain_network)
    candidate = tiny.candidate(epochs=3, learning_rate=0.01, topology_loss=topology)
    on_gpu, on_cpu = (
        [row["train_loss"] for row in train(task, candidate, tmp_path / "model", group).curve]
        for group in (EXACT, ProcessGroup(torch.device("cpu"), float32=True))
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.01)


def test_twig_learns_on_crops_and_its_tiles_agree_with_the_cpus(task, trees, tmp_path):
    assert train(task, tiny.twig(steps=200), tmp_path / "model").final.columns["val_iou"] > 0.6
    model = Predictor.load(tmp_path / "model").tuned(scales=[2], tile=64)
    on_cpu = model.logits(photo := min(trees.glob("images/*")))
    np.testing.assert_allclose(model.to("cuda").logits(photo), on_cpu, atol=2e-4)


@pytest.mark.parametrize(("head", "backbone"), PAIRS)
def test_every_head_and_backbone_learns(task, tmp_path, head, backbone):
    candidate = tiny.candidate(head=head, backbone=backbone, resolution=128, epochs=6)
    curve = train(task, candidate, tmp_path / "model").curve
    assert curve[-1]["train_loss"] < curve[0]["train_loss"]


def test_a_continued_trial_trains_the_weights_of_an_unbroken_one(task, tmp_path, monkeypatch):
    tiny.build_instead(monkeypatch, tiny.plain_network)
    candidate = tiny.candidate(epochs=3, learning_rate=0.01)
    train(task, candidate, tmp_path / "whole", EXACT)
    train_rung(task, Rung(0, candidate, 1, None, tmp_path / "first"), EXACT)
    train_rung(task, Rung(0, candidate, 3, tmp_path / "first", tmp_path / "rest"), EXACT)
    weights = [load_file(tmp_path / name) for name in ("rest", "whole")]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


def test_a_network_learns_in_bfloat16_and_predicts_alike_on_the_cpu(task, trees, tmp_path):
    candidate = tiny.candidate(epochs=15, learning_rate=0.01)
    assert train(task, candidate, tmp_path / "model").final.columns["val_iou"] > 0.4
    predictor, photo = Predictor.load(tmp_path / "model"), min(trees.glob("images/*"))
    on_cpu = predictor.logits(photo)
    np.testing.assert_allclose(predictor.to("cuda").logits(photo), on_cpu, atol=2e-4)


@pytest.mark.parametrize(
    ("head", "backbone"),
    [
        ("unet", "resnet34"),
        ("unet", "mit_b2"),
        ("unetplusplus", "efficientnet_b0"),
        ("deeplabv3plus", "mobilenetv2"),
        ("upernet", "swin_base"),
        ("segformer", "mit_b0"),
    ],
)
def test_the_memory_estimate_covers_the_peak(task, tmp_path, head, backbone):
    candidate = Candidate(head, backbone, 512, epochs=3)
    peak = peak_mb(lambda: train(task, candidate, tmp_path / "model"))
    cost = count(candidate.architecture)
    estimate = estimate_mb(candidate, cost.params, cost.activation_mb) - CONTEXT_MB
    print(f"{head} {backbone}: {peak:.0f} MB of {estimate:.0f} estimated")
    assert peak <= estimate <= 2.5 * peak


def test_a_trial_that_runs_out_of_memory_finishes_in_micro_batches(task, tmp_path):
    candidate = Candidate("unet", "resnet18", 512, epochs=3)
    peak = peak_mb(lambda: train(task, candidate, tmp_path / "model"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.5 * peak * 2**20 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(RuntimeError, check=is_out_of_memory):
            train(task, candidate, tmp_path / "model")
        outcome = train(task, candidate, tmp_path / "model", micro_batches=8)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert outcome.final
