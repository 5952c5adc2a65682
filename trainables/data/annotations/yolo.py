"""YOLO's polygons, filled with OpenCV as Ultralytics fills them."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from trainables.data.annotations.canvas import Canvas
from trainables.data.pairs import MaskForm
from trainables.data.text_files import read_text

# Coordinates are cut to whole pixels. Written with six decimals, 12 may come back as 11.9999.
_ROUNDING = 0.01


def draw_yolo(path: Path, form: MaskForm) -> Canvas:
    assert form.size is not None
    canvas, names = Canvas(path, form.size), dict(form.legend)
    polygons = defaultdict(list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            numbers = np.array(line.split(), float)
        except ValueError as error:
            raise canvas.fault(
                f"line {number} is not numbers with spaces between them ({str(error)[:80]})"
            ) from None
        key = f"{numbers[0]:g}"
        if not key.isdigit() or (names and key not in names):
            known = f"one of the {len(names)} named for the data set" if names else "a whole number"
            raise canvas.fault(f"line {number} starts with the class {key}, which is not {known}")
        if len(numbers) % 2 == 0:
            raise canvas.fault(
                f"line {number} has an odd number of coordinates, so it is cut off or ends in a "
                "confidence"
            )
        if len(numbers) == 5:
            raise canvas.fault(
                f"line {number} is a box or a polygon of 2 points, and a polygon needs 3. Export "
                "the labels for segmentation"
            )
        points = numbers[1:].reshape(-1, 2) * form.size[::-1]
        canvas.check(points, f"the polygon in line {number}, whose coordinates are 0 to 1,", 3)
        polygons[names.get(key, key)].append((points + _ROUNDING).astype(np.int32))
    for name, outlines in polygons.items():
        mask = np.zeros(form.size, np.uint8)
        for outline in outlines:  # In one call, their overlaps would be holes.
            cv2.fillPoly(mask, [outline], 1)
        canvas.add(name, mask.view(bool))
    return canvas
