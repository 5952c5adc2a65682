import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from spaces.catalog.heads import HEADS
from tests import tiny
from tests.trainables.models.cases import listed_pairs, with_slow_marks
from trainables.models.build import build_model
from trainables.training.distributed import ProcessGroup, synchronised
from trainables.training.rung import train_rung
from trainables.training.work import Rung

# Five images do not divide by two, and the validation split's four are a single batch.
PLAIN = tiny.candidate(batch_size=5, topology_loss="cl_dice", learning_rate=0.01)
CROPPED = tiny.twig(batch_size=5, topology_loss="skeleton_recall")
TRAINED_HEADS = [name for name, head in HEADS.items() if head.trains]


def train_plain(task, folder, group, name):
    candidate = {"plain": PLAIN, "cropped": CROPPED}[name]
    outcome = train_rung(task, Rung(0, candidate, 2, None, folder / name), group)
    return {"curve": outcome.curve, "images": outcome.final.image_scores["val"].tolist()}


def as_rank(rank, trees, folder):
    torch.set_num_threads(1)
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    task, group, results = (
        tiny.task(trees),
        ProcessGroup(torch.device("cpu"), rank, 2, float32=True),
        {},
    )
    for head in TRAINED_HEADS:
        backbone = "mobilenetv3_small" if HEADS[head].takes_backbone else "none"
        candidate = tiny.candidate(head=head, backbone=backbone, decoder_width=0.125)
        results[head] = train_rung(task, Rung(0, candidate, 1, None, folder / head), group).curve
    tiny.build_instead(pytest.MonkeyPatch(), tiny.plain_network)
    results |= {name: train_plain(task, folder, group, name) for name in ("plain", "cropped")}
    (folder / f"{rank}.json").write_text(json.dumps(results))


@pytest.fixture(scope="module")
def ranks(trees, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    tiny.task(trees)
    loopback = "lo" if sys.platform == "linux" else "lo0"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", "tests.trainables.training.test_distributed", trees, folder]
    processes = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return folder, [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


@pytest.mark.parametrize("name", ["plain", "cropped"])
def test_two_ranks_give_the_weights_and_scores_of_one_process(
    ranks, trees, tmp_path, monkeypatch, name
):
    tiny.build_instead(monkeypatch, tiny.plain_network)
    alone = train_plain(
        tiny.task(trees), tmp_path, ProcessGroup(torch.device("cpu"), float32=True), name
    )
    folder, (first, _) = ranks
    torch.testing.assert_close(load_file(folder / name), load_file(tmp_path / name))
    for column in ("train_loss", "val_loss", "val_swept_iou"):
        expected = alone["curve"][-1][column]
        assert first[name]["curve"][-1][column] == pytest.approx(expected, rel=1e-4)
    assert len(first[name]["images"]) == len(alone["images"]) == 4


@pytest.mark.parametrize("head", TRAINED_HEADS)
def test_every_head_trains_under_two_ranks(ranks, head):
    _, (first, second) = ranks
    assert 0 < first[head][0]["val_loss"] == second[head][0]["val_loss"]


@pytest.mark.parametrize(
    "architecture",
    with_slow_marks(
        [pair for pair in listed_pairs() if pair.head in ("unet", "twig", "un2")],
        [
            f"unet/{name}"
            for name in ("mobilenetv3_small", "mobilenetv2", "efficientnet_b0", "densenet121")
        ],
    ),
)
def test_the_network_for_several_gpus_computes_the_same(architecture):
    model, images = build_model(architecture, pretrained=False), torch.rand(2, 3, 64, 64)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1  # So that no layer's output fades away.
    model(images)
    expected, keys = model.eval()(images), list(model.state_dict())
    converted = synchronised(model).eval()
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in converted.modules())
    assert list(converted.state_dict()) == keys
    torch.testing.assert_close(converted(images), expected)


if __name__ == "__main__":
    as_rank(int(sys.argv[3]), Path(sys.argv[1]), Path(sys.argv[2]))
