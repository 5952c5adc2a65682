"""A saved model, from a photo to its mask."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from spaces.candidate import Size
from spaces.catalog.compatibility import why_not
from spaces.errors import UserError
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.resize import Pyramid, to_grid
from trainables.inference.cleanup import WIDEST_GAP, close_gaps, remove_specks
from trainables.inference.tiles import TILE, full_float32, photo_logits
from trainables.metrics.thresholds import logit, threshold_for_recall
from trainables.models.saved import ModelCard, load_saved

Location = str | os.PathLike[str]
Photo = Location | np.ndarray
Inputs = dict[Size, np.ndarray]  # A photo at each size that the network sees it in.

LARGEST_SCALE = 4
SMALLEST_TILE = 64
_STRIDE = 32  # Every network takes the multiples of this, from twice it.


@dataclass(frozen=True)
class Predictor:
    """A saved model, run in float32 and through the same resizing as when it was scored.

    A photo is a path or an RGB array: uint8, height x width x 3.
    """

    module: torch.nn.Module = field(repr=False)
    card: ModelCard = field(repr=False)
    threshold: float
    sizes: tuple[Size, ...]
    close: int = 0
    min_area: int = 0
    tile: int = TILE
    device: str = "cpu"
    zoom: float | None = None  # If one was chosen. It is a factor of `sizes` already.

    @classmethod
    def load(cls, path: Location) -> "Predictor":
        module, card = load_saved(Path(path))
        return cls(module, card, card.threshold, (card.architecture.size,)).to("cpu")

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
        tile: int = TILE,
        zoom: float | None = None,
    ) -> "Predictor":
        """This model with other settings.

        `recall` chooses the threshold from the validation recall curve. The logits at each of
        `scales` times the model's own size are averaged. Then gaps of up to `close` pixels are
        filled, and components of fewer than `min_area` pixels are removed. A large photo is cut
        into tiles of at most `tile` of the network's pixels a side, plus their margins.
        With `zoom`, the network sees each photo as if it had so many times its width and height.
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
            raise UserError("Give at least one scale. The model's own size is 1.")
        if tile < SMALLEST_TILE:
            raise UserError(f"A tile has at least {SMALLEST_TILE} pixels a side, not {tile}.")
        if zoom is not None:
            self._check_zoom(zoom)
        sizes = tuple(sorted({self._size_at(scale, zoom or 1) for scale in scales}))
        cleanup = replace(self, threshold=threshold, close=close, min_area=min_area)
        return replace(cleanup, sizes=sizes, tile=tile, zoom=zoom)

    def logits(self, photo: Photo, size: tuple[int, int] | None = None) -> np.ndarray:
        """Float32 logits of this (height, width); by default the upright photo's."""
        inputs, own_size = self.read(photo)
        return to_grid(self.forward([inputs])[0], size or own_size)

    def probabilities(self, photo: Photo) -> np.ndarray:
        """Float32 probabilities at the photo's size, before any clean-up."""
        return sigmoid(self.logits(photo))

    def mask(self, photo: Photo) -> np.ndarray:
        """A boolean mask at the photo's size."""
        return self.decide(self.logits(photo))

    def read(self, photo: Photo) -> tuple[Inputs, tuple[int, int]]:
        """The photo at each of `sizes`, and its own height and width."""
        if not isinstance(photo, np.ndarray):
            photo = read_photo(Path(photo), self.card.intensity)
        if photo.dtype != np.uint8 or photo.shape[2:] != (3,) or not photo.size:
            raise UserError(
                f"A photo is an RGB array of uint8, height x width x 3, not {photo.dtype} of "
                f"shape {photo.shape}."
            )
        pyramid = Pyramid(np.ascontiguousarray(photo))
        return {size: pyramid.photo(size) for size in self.sizes}, photo.shape[:2]

    def forward(self, photos: Sequence[Inputs]) -> list[np.ndarray]:
        """The logits of photos of one shape, averaged over `sizes` on the grid of the largest."""
        outputs = []
        for size in self.sizes:
            own = [inputs[size] for inputs in photos]
            outputs.append(self.network(np.stack(own) if len(own) > 1 else own[0][None]))
        *smaller, total = outputs
        for scaled in smaller:
            total += [to_grid(logits, total.shape[1:]) for logits in scaled]
        total /= len(outputs)
        return list(total)

    def network(self, pixels: np.ndarray) -> np.ndarray:
        """Logits (N, H, W) for uint8 photos (N, H, W, 3) that are resized already."""
        with full_float32():
            logits = photo_logits(
                self.module, self.card.architecture, pixels, self.device, self.tile
            )
        return logits.cpu().numpy()

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The mask for full-size logits: the threshold, then the clean-up."""
        mask = logits > logit(self.threshold)
        if self.close:
            mask = close_gaps(mask, self.close)
        return remove_specks(mask, self.min_area) if self.min_area > 1 else mask

    def _check_zoom(self, zoom: float) -> None:
        architecture = self.card.architecture
        if architecture.scale is None and zoom != 1:
            raise UserError(
                f"This model sees every photo as a square of {architecture.side} pixels, whatever "
                "its size, so a zoom would change nothing. Leave it out."
            )
        most = LARGEST_SCALE / (architecture.scale or 1)
        if not 0 < zoom <= most:
            raise UserError(f"This model takes a zoom above 0 and up to {most:.3g}, not {zoom:g}.")

    def _size_at(self, scale: float, zoom: float) -> Size:
        architecture = self.card.architecture
        if scale == zoom == 1:
            return architecture.size
        if not 0 < scale <= LARGEST_SCALE:
            raise UserError(f"A scale must be above 0 and at most {LARGEST_SCALE}, not {scale:g}.")
        if architecture.scale:
            other = replace(architecture, scale=scale * zoom * architecture.scale)
        else:
            side = max(round(scale * architecture.side / _STRIDE), 2) * _STRIDE
            other = replace(architecture, resolution=side)
        if reason := why_not(other, batch_size=2):
            raise UserError(f"Scale {scale:g} cannot be used: {reason}.")
        return other.size


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).sigmoid().numpy()


def probability_bytes(logits: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(sigmoid(logits), alpha=255)
