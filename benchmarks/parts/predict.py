"""`predict` from files to files, against the loop that one would write first."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch.optim.swa_utils import update_bn

from benchmarks.parts.timing import Timing, alone
from search.cli.predict import keep_freed_memory
from spaces.candidate import Architecture, resized_shape
from trainables.data.demo import draw_tree
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, load_saved, save_model
from trainables.predict import predict_folder

SMALL = Architecture("twig", scale=0.25, depth=4, decoder_width=0.5)
MODELS = {
    "Twig, width 0.5, at scale 0.25": SMALL,
    "Twig, width 2, at scale 0.5": Architecture("twig", scale=0.5, depth=5, decoder_width=2),
    "U-Net/MobileNetV3 at 128": Architecture("unet", "mobilenetv3_small", 128, 0.25),
    "U-Net/ResNet18 at 256": Architecture("unet", "resnet18", 256),
    "U-Net/ResNet34 at scale 0.25": Architecture("unet", "resnet34", scale=0.25),
}
PHOTOS = {"3 photos of 12 MP": (3, 3024, 4032), "32 photos of 300x600": (32, 300, 600)}


def measure(folder: Path) -> Iterator[Timing]:
    for photos, (count, width, height) in PHOTOS.items():
        _write_photos(folder / photos, count, width, height)
    for model, architecture in MODELS.items():
        path = saved_model(architecture, folder)
        for photos in list(PHOTOS)[: 1 if architecture.scale else 2]:
            seconds, peak = alone(partial(predicting, path, folder / photos, folder / "ours"), 2)
            plain = alone(partial(_looping, path, folder / photos, folder / "plain"), 2)[0]
            yield Timing("predict", f"{model}, {photos}", seconds, "PyTorch loop", plain, peak)


def predicting(model: Path, inputs: Path, out: Path, **options: bool) -> Callable[[], object]:
    keep_freed_memory()  # As the command does.
    return partial(predict_folder, Predictor.load(model), inputs, out, **options)


def _looping(model: Path, photos: Path, out: Path) -> Callable[[], None]:
    module, card = load_saved(model)
    return partial(plain_loop, module, card.architecture, photos, out)


@torch.no_grad()
def plain_loop(model: torch.nn.Module, architecture: Architecture, photos: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    for path in sorted(photos.iterdir()):
        photo = Image.open(path).convert("RGB")
        sides = [32 * round(side / 32) for side in resized_shape(photo.size, architecture.size)]
        small = np.array(photo.resize(sides, Image.Resampling.BILINEAR))
        logits = model(torch.from_numpy(small).permute(2, 0, 1).contiguous()[None] / 255)
        logits = torch.nn.functional.interpolate(logits, photo.size[::-1], mode="bilinear")
        mask = (logits[0, 0] > 0).to(torch.uint8) * 255
        Image.fromarray(mask.numpy()).save(out / f"{path.stem}.png")


def _write_photos(folder: Path, count: int, width: int, height: int) -> None:
    """JPEGs with grain, which is what makes a camera's files large and slow to decode."""
    folder.mkdir()
    random = np.random.default_rng(0)
    grain = random.integers(0, 12, (height, width, 3), np.uint8)
    for number in range(count):
        photo = cv2.add(cv2.resize(draw_tree(256, random)[0], (width, height)), grain)
        Image.fromarray(photo).save(folder / f"{number}.jpg", quality=90)


@torch.no_grad()
def saved_model(architecture: Architecture, folder: Path) -> Path:
    """Random weights take as long as trained ones, but blank masks would be quicker to write."""
    torch.manual_seed(0)
    model, path = build_model(architecture, pretrained=False), folder / "model.safetensors"
    photo, _ = draw_tree(256, np.random.default_rng(0))
    photo = cv2.resize(photo, resized_shape((2048, 2048), architecture.size))
    images = torch.from_numpy(photo).permute(2, 0, 1)[None] / 255
    update_bn([images], model)  # Or the logits would hardly depend on the photo.
    logits = model.eval()(images)
    *_, last = (layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    last.bias -= logits.quantile(0.9)
    save_model(path, model.state_dict(), ModelCard(architecture, 0, intensity={}))
    return path
