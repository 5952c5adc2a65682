"""The smallest data, networks and spaces that still exercise the real code."""

from pathlib import Path

from benchmarks.tasks import task_of
from spaces.candidate import Candidate

RUNS = Path(__file__).with_name("runs")
SPACE = {
    "extends": "demo",
    "head": "[unet, linknet]",
    "backbone": "mobilenetv3_small",
    "resolution": 64,
    "decoder_width": 0.25,
    "dice_weight": 0.7,
    "learning_rate": 0.01,
    "batch_size": 4,
    "epochs": 2,
}


def write_space(folder, **keys):
    path = folder / "space.yaml"
    lines = (f"{key}: {value}\n" for key, value in (SPACE | keys).items() if value is not None)
    path.write_text("".join(lines))
    return path


def candidate(**keys):
    usual = {"head": "unet", "backbone": "mobilenetv3_small", "resolution": 64, "epochs": 2}
    return Candidate(**usual | {"decoder_width": 0.25, "batch_size": 4} | keys)


def twig(**keys):
    usual = {"scale": 0.75, "crop": 32, "depth": 3, "decoder_width": 0.5, "steps": 40}
    return Candidate(
        "twig", **usual | {"batch_size": 4, "learning_rate": 0.01, "optimizer": "muon"} | keys
    )


def task(data, **settings):
    return task_of(data, [64, 0.75], **settings)


def plain_network(architecture, pretrained):
    """No BatchNorm and no dropout, so that cutting a batch up must change nothing."""
    from torch import nn

    return nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.Tanh(), nn.Conv2d(6, 1, 3, padding=1))


def build_instead(monkeypatch, build):
    """Train and load the networks of `build`, whatever the architecture."""
    for module in ("training.trainer", "models.saved"):
        monkeypatch.setattr(f"trainables.{module}.build_model", build)
