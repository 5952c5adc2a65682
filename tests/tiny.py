"""The smallest data, networks and spaces that still exercise the real code."""

from spaces.candidate import Candidate
from spaces.data_options import DataOptions
from spaces.settings import Settings
from trainables.data.dataset import load_dataset
from trainables.training.task import make_task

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


def silent(message):
    pass


def write_space(folder, **keys):
    path = folder / "space.yaml"
    path.write_text("".join(f"{key}: {value}\n" for key, value in (SPACE | keys).items()))
    return path


def candidate(**keys):
    usual = {"head": "unet", "backbone": "mobilenetv3_small", "resolution": 64, "epochs": 2}
    return Candidate(**usual | {"decoder_width": 0.25, "batch_size": 4} | keys)


def task(data, **settings):
    dataset = load_dataset(DataOptions(data=data), silent)
    return make_task(dataset, [64], Settings(**settings), silent)[0]


def plain_network(architecture, pretrained):
    """No BatchNorm and no dropout, so that cutting a batch up must change nothing."""
    from torch import nn

    return nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.Tanh(), nn.Conv2d(6, 1, 3, padding=1))
