"""A mask that shapes of named classes are drawn on, and the checks that all shapes pass."""

from pathlib import Path

import numpy as np

from trainables.data.pairs import class_name
from trainables.data.photos.files import MAX_PIXELS, TOO_LARGE
from trainables.data.text_files import UnreadableFile

BACKGROUND = "background"
CLIPPED = "Annotations with shapes that reach past the photo's edge, and are cut there"
MAX_POINTS = 100_000
_MAX_LABELS = 2**16 - 1
_SLACK = 0.02  # Tools let a point stray a little past the edge.


class Canvas:
    """Each of `pixels` is a place in `labels`. Classes that overlap are joined by commas."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.path, self.size = path, size
        if size[0] * size[1] > MAX_PIXELS:
            raise UnreadableFile(path, TOO_LARGE)
        self.pixels = np.zeros(size, np.uint16)
        self.remarks: set[str] = set()
        self._places = {BACKGROUND: 0}

    @property
    def labels(self) -> list[str]:
        return list(self._places)

    def cover(self, name: str, mask: np.ndarray, top: int = 0, left: int = 0) -> None:
        """Paint over what is there. `mask` may reach past any edge."""
        window = self.pixels[max(top, 0) :, max(left, 0) :]
        mask = mask[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
        window[: mask.shape[0], : mask.shape[1]][mask] = self.place_of(name)

    def add(self, name: str, mask: np.ndarray) -> None:
        """Paint beside what is there, for formats whose objects do not hide each other."""
        name, under, labels = class_name(name) or "unnamed", self.pixels[mask], self.labels
        table = np.zeros(len(labels), np.uint16)
        for place in np.flatnonzero(np.bincount(under)):
            names = {*labels[place].split(","), name} - {BACKGROUND}
            table[place] = self._place(",".join(sorted(names)) or BACKGROUND)
        self.pixels[mask] = table[under]

    def place_of(self, name: str) -> int:
        return self._place(class_name(name) or "unnamed")

    def check(self, points: np.ndarray, what: str, fewest: int) -> None:
        """Refuse a shape, N x 2 in pixels across and down, that cannot be what was drawn."""
        if len(points) < fewest:
            raise self.fault(f"{what} has {len(points)} points, and needs {fewest}")
        if len(points) > MAX_POINTS:
            raise self.fault(f"{what} has more than {MAX_POINTS:,} points, the limit")
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        height, width = self.size
        past = max(-left / width, -top / height, right / width - 1, bottom / height - 1)
        if not np.isfinite(points).all():
            raise self.fault(f"{what} has a coordinate that is no number")
        if past > 1 or left > width or top > height or min(right, bottom) < 0:
            raise self.fault(
                f"{what} lies outside its photo of {width}x{height}, from ({left:g}, {top:g}) to "
                f"({right:g}, {bottom:g})"
            )
        if past > _SLACK:
            self.remarks.add(CLIPPED)

    def fault(self, cause: str) -> UnreadableFile:
        return UnreadableFile(self.path, f"cannot be drawn: {cause}.")

    def _place(self, label: str) -> int:
        if len(self._places) >= _MAX_LABELS:
            raise self.fault(f"it has more than {_MAX_LABELS:,} classes, the limit")
        return self._places.setdefault(label, len(self._places))
