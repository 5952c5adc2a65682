"""`measure` from files to rows, against scikit-image with skan if that is installed."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.parts.timing import Timing, alone
from trainables.data.demo import write_demo
from trainables.inference.measure import measure_folders


def measure(folder: Path) -> Iterator[Timing]:
    write_demo(folder / "small", 100, 256)
    sets = {"100 trees of 256x256": sorted(folder.glob("small/masks/*"))}
    if real := os.environ.get("SEGFRONT_TEST_DATA"):
        sets["10 HRF masks of 3504x2336"] = sorted(Path(real).glob("hrf/manual1/*"))[:10]
    else:
        write_demo(folder / "large", 4, 2048)
        sets["4 trees of 2048x2048"] = sorted(folder.glob("large/masks/*"))
    for name, masks in sets.items():
        seconds, peak = alone(partial(partial, measure_folders, masks), 2)
        if find_spec("skan"):
            plain = alone(partial(_compiled_skan, masks), 2)[0]
            yield Timing("measure", name, seconds, "scikit-image with skan", plain, peak)
        else:
            yield Timing("measure", name, seconds, peak_mb=peak)


def _compiled_skan(masks: list[Path]) -> Callable[[], object]:
    """Numba's compilation takes many seconds, and is not counted."""
    with_skan(masks[0])
    return lambda: list(map(with_skan, masks))


def with_skan(path: Path) -> dict[str, float]:
    import skan
    from scipy import ndimage
    from skimage.morphology import skeletonize

    mask = np.asarray(Image.open(path).convert("L")) > 127
    lines = skan.Skeleton(skeletonize(mask))
    branches = skan.summarize(lines, separator="_")
    widths = 2 * ndimage.distance_transform_edt(mask)[*lines.coordinates.astype(int).T] - 1
    return {
        "length": branches["branch_distance"].sum(),
        "area": np.count_nonzero(mask),
        "width_mean": widths.mean(),
        "width_max": widths.max(),
        "components": branches["skeleton_id"].nunique(),
        "tips": np.count_nonzero(lines.degrees == 1),
        "junctions": np.count_nonzero(lines.degrees > 2),
    }
