"""Masks from a saved model: for one photo, or for folders of any size in constant memory."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from spaces.errors import UserError
from spaces.pairs import why_not
from trainables.cleanup import WIDEST_GAP, close_gaps, remove_specks
from trainables.data.image_files import UnreadableImage
from trainables.data.parallel import each
from trainables.data.photos import read_photo, read_squares
from trainables.data.resize import Pyramid
from trainables.metrics.grid import to_grid
from trainables.metrics.thresholds import logit, threshold_for_recall
from trainables.outputs import OVERLAYS, PROBABILITIES, OutputFolder, Written
from trainables.pictures import tinted
from trainables.precision import full_float32
from trainables.saved import ModelCard, load_saved

Location = str | os.PathLike[str]
Photo = Location | np.ndarray
Squares = dict[int, np.ndarray]

LARGEST_SCALE = 4
_STRIDE = 32  # Every network takes the multiples of this, from twice it.
_BATCH_PIXELS = 2**18  # On a CPU, larger batches fall out of the cache and are no faster.
_LARGEST_BATCH = 8


@dataclass(frozen=True)
class Predictor:
    """A saved model, run in float32 and through the same resizing as when it was scored.

    A photo is a path or an RGB array: uint8, height x width x 3.
    """

    module: torch.nn.Module = field(repr=False)
    card: ModelCard = field(repr=False)
    threshold: float
    resolutions: tuple[int, ...]
    close: int = 0
    min_area: int = 0
    device: str = "cpu"

    @classmethod
    def load(cls, path: Location) -> "Predictor":
        module, card = load_saved(Path(path))
        return cls(module, card, card.threshold, (card.architecture.resolution,)).to("cpu")

    def to(self, device: str) -> "Predictor":
        """This predictor with its module moved to `device`."""
        self.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return replace(self, device=device)

    def tuned(
        self,
        threshold: float | None = None,
        recall: float | None = None,
        scales: Sequence[float] = (1,),
        close: int = 0,
        min_area: int = 0,
    ) -> "Predictor":
        """This model with other settings.

        `recall` chooses the threshold from the validation recall curve. The logits at each of
        `scales` times the resolution are averaged. Then gaps of up to `close` pixels are filled,
        and components of fewer than `min_area` pixels are removed.
        """
        if threshold is not None and recall is not None:
            raise UserError("Give a threshold or a recall, not both: a recall sets the threshold.")
        if recall is not None:
            threshold, _ = threshold_for_recall(self.card.recall_curve, recall)
        threshold = self.card.threshold if threshold is None else threshold
        if not 0 < threshold < 1:
            raise UserError(f"The threshold must lie between 0 and 1, not {threshold}.")
        if not 0 <= close <= WIDEST_GAP:
            raise UserError(f"Gaps of up to {WIDEST_GAP} pixels can be closed, not {close}.")
        if not scales:
            raise UserError("Give at least one scale. The model's own resolution is 1.")
        sides = tuple(sorted(set(map(self._resolution_at, scales))))
        return replace(self, threshold=threshold, resolutions=sides, close=close, min_area=min_area)

    def logits(self, photo: Photo, size: tuple[int, int] | None = None) -> np.ndarray:
        """Float32 logits of this (height, width); by default the upright photo's."""
        squares, own_size = self.read(photo)
        return to_grid(self.forward([squares])[0], size or own_size)

    def probabilities(self, photo: Photo) -> np.ndarray:
        """Float32 probabilities at the photo's size, before any clean-up."""
        return _sigmoid(self.logits(photo))

    def mask(self, photo: Photo) -> np.ndarray:
        """A boolean mask at the photo's size."""
        return self.decide(self.logits(photo))

    def read(self, photo: Photo) -> tuple[Squares, tuple[int, int]]:
        """The photo at each resolution, and its own height and width."""
        if not isinstance(photo, np.ndarray):
            return read_squares(Path(photo), self.resolutions)
        if photo.dtype != np.uint8 or photo.shape[2:] != (3,) or not photo.size:
            raise UserError(
                f"A photo is an RGB array of uint8, height x width x 3, not {photo.dtype} of "
                f"shape {photo.shape}."
            )
        pyramid = Pyramid(photo)
        return {side: pyramid.square(side) for side in self.resolutions}, photo.shape[:2]

    @torch.inference_mode()
    def forward(self, photos: Sequence[Squares]) -> list[np.ndarray]:
        """Each photo's logits, averaged over the resolutions on the square of the largest."""
        outputs = []
        for side in self.resolutions:
            pixels = torch.from_numpy(np.stack([squares[side] for squares in photos]))
            images = pixels.to(self.device).permute(0, 3, 1, 2).float().div_(255)
            with full_float32():
                outputs.append(self.module(images)[:, 0].cpu().numpy())
        largest = (self.resolutions[-1],) * 2
        return [
            np.mean([to_grid(logits, largest) for logits in scales], axis=0)
            for scales in zip(*outputs, strict=True)
        ]

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The mask for full-size logits: the threshold, then the clean-up."""
        mask = logits > logit(self.threshold)
        if self.close:
            mask = close_gaps(mask, self.close)
        return remove_specks(mask, self.min_area) if self.min_area > 1 else mask

    def _resolution_at(self, scale: float) -> int:
        architecture = self.card.architecture
        if scale == 1:
            return architecture.resolution
        if not 0 < scale <= LARGEST_SCALE:
            raise UserError(f"A scale must be above 0 and at most {LARGEST_SCALE}, not {scale:g}.")
        side = max(round(scale * architecture.resolution / _STRIDE), 2) * _STRIDE
        if reason := why_not(replace(architecture, resolution=side), batch_size=2):
            raise UserError(f"Scale {scale:g} cannot be used: {reason}.")
        return side


def predict_folder(
    predictor: Predictor,
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    below: Path | None = None,
    overlays: bool = False,
    probabilities: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Written:
    """Write a 0/255 PNG to `out` for each photo in `inputs`, which are folders or files.

    Subfolders are kept, from each folder given or else from `below`. A photo that cannot be read
    does not stop the others; the error at the end names each.
    """
    folder = OutputFolder(Path(out), "predict")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = folder.mask_names(map(Path, given), below)

    def targets(photo: Path) -> dict[str, Path]:
        name = names[photo]
        extras = {OVERLAYS: overlays and ".jpg", PROBABILITIES: probabilities and ".png"}
        return {"mask": name} | {k: k / name.with_suffix(end) for k, end in extras.items() if end}

    folder.check(names, [(photo, name) for photo in names for name in targets(photo).values()])

    def write(photo: Path, logits: np.ndarray) -> None:
        files = targets(photo)
        mask = predictor.decide(logits).view(np.uint8) * np.uint8(255)
        folder.write(files["mask"], mask)
        if overlays:
            folder.write(files[OVERLAYS], tinted(read_photo(photo), mask))
        if probabilities:
            folder.write(files[PROBABILITIES], cv2.convertScaleAbs(_sigmoid(logits), alpha=255))

    def predict_batch(photos: list[Path]) -> list[str]:
        read, failures = {}, []
        for photo in photos:
            try:
                read[photo] = predictor.read(photo)
            except (UnreadableImage, OSError) as error:
                failures.append(str(error))
        if read:
            outputs = network.submit(predictor.forward, [s for s, _ in read.values()]).result()
            for (photo, (_, size)), logits in zip(read.items(), outputs, strict=True):
                write(photo, to_grid(logits, size))
        return failures

    size = min(max(_BATCH_PIXELS // predictor.resolutions[-1] ** 2, 1), _LARGEST_BATCH)
    photos, failures = list(names), []
    batches = [photos[start : start + size] for start in range(0, len(photos), size)]
    # Batches are decoded and written on all cores, and take turns at the network.
    with ThreadPoolExecutor(1) as network:
        for number, failed in enumerate(each(predict_batch, batches, "", lambda _: None), 1):
            failures += failed
            progress(min(number * size, len(photos)), len(photos))
    return folder.conclude(names, failures)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).sigmoid().numpy()
