"""LabelMe's JSON. Shapes are drawn in order with Pillow, as LabelMe's own export draws them."""

import base64
import io
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ConfigDict, PositiveInt

from trainables.data.annotations.canvas import Canvas
from trainables.data.pairs import MaskForm
from trainables.data.photos.files import pillow_image
from trainables.data.text_files import read_json, validated

_POINT_RADIUS = 5
_FEWEST_POINTS = {
    "polygon": 3, "oriented_rectangle": 4, "rotation": 4, "rectangle": 2, "circle": 2, "line": 2,
    "linestrip": 2, "point": 1, "points": 1, "mask": 2,
}  # fmt: skip


class Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: str | None = None


class Document(BaseModel):
    shapes: list[Shape]
    imagePath: str | None = None
    imageData: str | None = None
    imageHeight: PositiveInt | None = None
    imageWidth: PositiveInt | None = None


def read_labelme(path: Path) -> Document:
    return validated(read_json(path), Document, path, "LabelMe JSON")


def draw_labelme(path: Path, form: MaskForm) -> Canvas:
    document = read_labelme(path)
    assert form.size is not None
    height, width = document.imageHeight or form.size[0], document.imageWidth or form.size[1]
    canvas = Canvas(path, (height, width))
    image = Image.new("I;16", (width, height))
    for number, shape in enumerate(document.shapes, 1):
        kind = shape.shape_type or "polygon"
        what = f"shape {number} ({kind} '{shape.label}')"
        if kind not in _FEWEST_POINTS:
            raise canvas.fault(f"{what} is of none of the types {', '.join(_FEWEST_POINTS)}")
        canvas.check(np.array(shape.points), what, _FEWEST_POINTS[kind])
        ink = canvas.place_of(shape.label)
        if kind == "mask":
            left, top = map(round, shape.points[0])
            patch = Image.fromarray(bitmap(shape.mask or "", canvas, what))
            ImageDraw.Draw(image).bitmap((left, top), patch, ink)
        else:
            draw_shape(image, kind, shape.points, ink, form.line_width, canvas)
    canvas.pixels = np.asarray(image)
    return canvas


def draw_shape(
    image: Image.Image,
    kind: str,
    points: list[tuple[float, float]],
    ink: int,
    line_width: int,
    canvas: Canvas,
) -> None:
    draw = ImageDraw.Draw(image)
    if kind in ("line", "linestrip"):
        draw.line(points, ink, line_width, "curve")
        canvas.remarks.add(f"Lines are drawn {line_width} pixels wide (--line-width)")
    elif kind == "rectangle":
        across, down = zip(*points, strict=True)
        draw.rectangle((min(across), min(down), max(across), max(down)), ink)
    elif kind == "circle":
        draw.circle(points[0], math.dist(*points[:2]), ink)
    elif kind in ("point", "points"):
        for point in points:
            draw.circle(point, _POINT_RADIUS, ink)
    else:
        draw.polygon(points, ink)


def bitmap(encoded: str | bytes, canvas: Canvas, what: str) -> np.ndarray:
    """A PNG, or one in base64, as booleans."""
    try:
        data = base64.b64decode(encoded) if isinstance(encoded, str) else encoded
        image = pillow_image(io.BytesIO(data), canvas.path)
        return np.atleast_3d(np.asarray(image))[..., -1] > 0
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise canvas.fault(f"the bitmap of {what} is damaged") from None
