"""What the training data is like: how thin, how wide its strokes, and whether it has an up."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from spaces.candidate import Size
from trainables.data.cache.index import open_index
from trainables.data.labels import detection
from trainables.data.labels.reading import MaskReading
from trainables.data.photos.resize import Pyramid, on_grid, to_grid
from trainables.data.samples import Sample, decode_mask
from trainables.data.scan import THUMBNAIL
from trainables.metrics.prepared import PreparedMask, count
from trainables.metrics.thin import choose_thin_width, thin
from trainables.parallel import map_with_progress

# Masks are surveyed up to this many pixels, but never fewer or more than these.
SURVEYED_PIXELS, FEWEST_SURVEYED, MOST_SURVEYED = 100e6, 16, 200
# A scene has an up if its photos agree on a difference: their mean is this many of their standard
# deviations from none, and is larger than what follows.
AGREEMENT = 0.8
LEAST_LEAN = 0.15  # Between the edges that run down and across, as a share of all edges.
LEAST_GLOW = 12  # Between the grey levels of the top and the bottom half.


class DataProfile:
    """Measured on training masks, spread evenly. Thinness is that on the scored grid."""

    def __init__(
        self, samples: Sequence[Sample], reading: MaskReading, eval_size: int | None
    ) -> None:
        self._reading, self._eval_size = reading, eval_size
        self.training = [s for s in samples if s.pair.split in ("train", "")] or samples
        shapes = sorted((sample.photo_facts.size for sample in self.training), key=math.prod)
        self.photo_shape: tuple[int, int] = shapes[len(shapes) // 2]  # The median by area.
        self.shortest_side = min(min(sample.photo_facts.size) for sample in samples)
        self.pixels = sum(math.prod(sample.photo_facts.size) for sample in samples)
        self.training_pixels = sum(map(math.prod, shapes))
        self.foreground_share = foreground_share(self.training, reading)
        wanted = round(SURVEYED_PIXELS / math.prod(self.photo_shape))
        self._chosen = evenly_spaced(
            self.training, min(max(wanted, FEWEST_SURVEYED), MOST_SURVEYED)
        )
        self._thin_shares: dict[int, float] = {}

    @cached_property
    def stroke_width(self) -> float:
        """In the masks' own pixels: twice the foreground's area over its outline.

        That is a mean over the strokes' length, so many twigs outweigh one trunk. The outline is
        measured by the Cauchy-Crofton formula, from the edges that rows and columns cross.
        """
        outline = math.pi / 4 * self._edges.sum()
        return 2 * sum(mask.area for mask in self._masks) / max(outline, 1)

    @cached_property
    def has_up(self) -> bool:
        """Whether strokes prefer a direction, as trunks do, or one half is lighter, as sky is."""
        down, across = self._edges[self._edges.any(axis=1)].T
        thumbnails = b"".join(sample.photo_facts.thumbnail for sample in self._chosen)
        halves = (
            np.frombuffer(thumbnails, np.float32).reshape(-1, 2, THUMBNAIL**2 // 2).mean(axis=2)
        )
        differences = (
            ((down - across) / (down + across), LEAST_LEAN),
            (halves[:, 0] - halves[:, 1], LEAST_GLOW),
        )
        return any(
            len(values) and abs(values.mean()) > max(least, AGREEMENT * values.std())
            for values, least in differences
        )

    def thin_width(self) -> tuple[int, bool]:
        """The width below which a part is thin, and whether enough is thin to score that."""
        pixels = np.median([math.prod(truth.shape) for truth in self._truths])
        return choose_thin_width(self.thin_share, float(pixels))

    def thin_share(self, width: int) -> float:
        """Of all the foreground."""
        if width not in self._thin_shares:

            def thin_pixels(truth: PreparedMask) -> int:
                return int(np.count_nonzero(thin(truth.foreground, width)))

            pixels = sum(map_with_progress(thin_pixels, self._truths, "Measuring thin parts"))
            self._thin_shares[width] = pixels / max(sum(t.area for t in self._truths), 1)
        return self._thin_shares[width]

    def thin_survival(self, sizes: Sequence[Size], width: int) -> dict[Size, float | None]:
        """The share of thin pixels that a mask still holds, resized to each size and back."""

        def counts(place: int) -> list[int]:
            fine = thin(self._truths[place].foreground, width)
            pyramid = Pyramid(_levels(self._masks[place]))
            kept = [to_grid(pyramid.coverage(size), fine.shape)[fine] > 127.5 for size in sizes]
            return [int(np.count_nonzero(pixels)) for pixels in (fine, *kept)]

        places = range(len(self._chosen))
        total, *kept = np.sum(
            list(map_with_progress(counts, places, "Measuring thin parts")), axis=0
        )
        return {s: float(k / total) if total else None for s, k in zip(sizes, kept, strict=True)}

    @cached_property
    def _masks(self) -> list[PreparedMask]:
        with open_index() as index:

            def read(sample: Sample) -> PreparedMask:
                return PreparedMask(decode_mask(sample, self._reading, index)[0] > 0, thin_width=0)

            return list(map_with_progress(read, self._chosen, "Surveying masks"))

    @cached_property
    def _truths(self) -> list[PreparedMask]:
        if self._eval_size is None:
            return self._masks
        return [PreparedMask(on_grid(_levels(mask), self._eval_size), 0) for mask in self._masks]

    @cached_property
    def _edges(self) -> np.ndarray:
        """For each mask, the lengths of its edges that run down, and that run across."""

        def lengths(mask: np.ndarray) -> Iterator[int]:
            yield count(np.packbits(mask[:, 1:] != mask[:, :-1]))
            yield count(np.packbits(mask[1:] != mask[:-1]))

        return np.array([list(lengths(mask.foreground)) for mask in self._masks])


def foreground_share(samples: Sequence[Sample], reading: MaskReading) -> float:
    """The mean over all the masks."""
    return float(np.mean([detection.foreground_share(s.mask_facts, reading) for s in samples]))


def _levels(mask: PreparedMask) -> np.ndarray:
    return mask.foreground.view(np.uint8) * np.uint8(255)


def evenly_spaced(samples: Sequence[Sample], most: int) -> list[Sample]:
    chosen = min(most, len(samples))
    return [samples[place * len(samples) // chosen] for place in range(chosen)]
