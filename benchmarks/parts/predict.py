"""`predict` from files to files, against the loop that one would write first."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.parts.timing import Timing, best_of
from spaces.candidate import Architecture
from trainables.data.demo import draw_tree
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, load_saved, save_model
from trainables.predict import predict_folder

MODELS = {
    "U-Net/MobileNetV3 at 128": Architecture("unet", "mobilenetv3_small", 128, 0.25),
    "U-Net/ResNet18 at 256": Architecture("unet", "resnet18", 256),
}
PHOTOS = {"6 photos of 12 MP": (6, 3024, 4032), "32 photos of 300x600": (32, 300, 600)}


def measure(folder: Path) -> Iterator[Timing]:
    for photos, (count, width, height) in PHOTOS.items():
        _write_photos(folder / photos, count, width, height)
    for model, architecture in MODELS.items():
        path = folder / f"{architecture.backbone}.safetensors"
        _save_with_tree_sized_masks(architecture, path)
        predictor, (module, _) = Predictor.load(path), load_saved(path)
        for photos in PHOTOS:
            ours = partial(predict_folder, predictor, folder / photos, folder / "ours")
            plain = partial(
                plain_loop, module, architecture.resolution, folder / photos, folder / "plain"
            )
            case = f"{model}, {photos}"
            yield Timing("predict", case, best_of(ours, 2), "PyTorch loop", best_of(plain, 2))


@torch.no_grad()
def plain_loop(model: torch.nn.Module, resolution: int, photos: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    for path in sorted(photos.iterdir()):
        photo = Image.open(path).convert("RGB")
        square = np.array(photo.resize((resolution, resolution), Image.Resampling.BILINEAR))
        logits = model(torch.from_numpy(square).permute(2, 0, 1).contiguous()[None] / 255)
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
def _save_with_tree_sized_masks(architecture: Architecture, path: Path) -> None:
    """Random weights take as long as trained ones, but blank masks would be quicker to write."""
    torch.manual_seed(0)
    model = build_model(architecture, pretrained=False)
    photo, _ = draw_tree(architecture.resolution, np.random.default_rng(0))
    logits = model.eval()(torch.from_numpy(photo).permute(2, 0, 1)[None] / 255)
    *_, last = (layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    last.bias -= logits.quantile(0.9)
    save_model(path, model.state_dict(), ModelCard(architecture, 0))
