"""What `segfront check` measures: the foreground, its thin part, and what resizing leaves of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainables.data.cache import painted
from trainables.data.index import open_index
from trainables.data.parallel import Say, each
from trainables.data.reading import MaskReading
from trainables.data.resize import Pyramid, on_grid
from trainables.data.samples import Sample
from trainables.data.scan import runs_of
from trainables.metrics.grid import to_grid
from trainables.metrics.thin import choose_thin_width, thin

SURVEYED = 200  # Training masks, spread evenly, on which thinness is measured.


@dataclass(frozen=True)
class Survey:
    foreground_share: float  # The mean over all images.
    thin_width: int
    thin_share: float | None  # Of the foreground.
    thin_survival: dict[int, float | None]  # By resolution.


def survey(
    samples: Sequence[Sample],
    reading: MaskReading,
    resolutions: Sequence[int],
    eval_size: int | None,
    say: Say,
) -> Survey:
    """A thin pixel survives a resolution if the mask, resized there and back, still holds it."""
    chosen = spread([s for s in samples if s.pair.split in ("train", "")] or samples, SURVEYED)
    with open_index() as index:

        def share(sample: Sample) -> float:
            runs = runs_of(sample.mask, index)
            pixels = runs.pixels()
            return pixels[reading.classify(runs.codes)[0]].sum() / pixels.sum()

        def truth_of(sample: Sample) -> np.ndarray:
            return on_grid(painted(sample, reading, index)[0], eval_size)

        mean_share = float(np.mean(list(map(share, samples))))
        width, _ = choose_thin_width(each(truth_of, chosen, "Choosing the thin width", say))

        def counts(sample: Sample) -> list[int]:
            mask = painted(sample, reading, index)[0]
            truth, pyramid = on_grid(mask, eval_size), Pyramid(mask)
            fine = thin(truth, width)
            kept = [
                to_grid(pyramid.coverage(side), truth.shape)[fine] > 127.5 for side in resolutions
            ]
            return [int(np.count_nonzero(pixels)) for pixels in (truth, fine, *kept)]

        totals = np.sum(list(each(counts, chosen, "Measuring thin parts", say)), axis=0)
    area, thin_area, *kept = totals.tolist()
    survival = [pixels / thin_area if thin_area else None for pixels in kept]
    return Survey(
        mean_share,
        width,
        thin_area / area if area else None,
        dict(zip(resolutions, survival, strict=True)),
    )


def spread(samples: Sequence[Sample], most: int) -> list[Sample]:
    count = min(most, len(samples))
    return [samples[place * len(samples) // count] for place in range(count)]
