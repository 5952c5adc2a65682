"""Supervisely's JSON: polygons with holes, lines, rectangles and bitmaps."""

import base64
import zlib
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, PositiveInt

from trainables.data.annotations.canvas import Canvas
from trainables.data.annotations.labelme import bitmap
from trainables.data.pairs import MaskForm
from trainables.data.text_files import MAX_TEXT_BYTES, read_json, validated

_FEWEST_POINTS = {"polygon": 3, "line": 2, "rectangle": 2}


class _Points(BaseModel):
    exterior: list[tuple[float, float]] = []
    interior: list[list[tuple[float, float]]] = []


class _Bitmap(BaseModel):
    data: str
    origin: tuple[int, int]


class _Object(BaseModel):
    classTitle: str
    geometryType: str = "polygon"
    points: _Points = _Points()
    bitmap: _Bitmap | None = None


class _Size(BaseModel):
    height: PositiveInt
    width: PositiveInt


class _Document(BaseModel):
    size: _Size
    objects: list[_Object]


def draw_supervisely(path: Path, form: MaskForm) -> Canvas:
    document = validated(read_json(path), _Document, path, "Supervisely JSON")
    canvas = Canvas(path, (document.size.height, document.size.width))
    for number, found in enumerate(document.objects, 1):
        kind = found.geometryType
        what = f"object {number} ({kind} '{found.classTitle}')"
        if found.bitmap:
            canvas.check(np.array([found.bitmap.origin]), what, 1)
            mask = bitmap(_inflated(found.bitmap.data), canvas, what)
            canvas.cover(found.classTitle, mask, *found.bitmap.origin[::-1])
            continue
        if kind not in _FEWEST_POINTS:
            raise canvas.fault(f"{what} is no bitmap, {', '.join(_FEWEST_POINTS)}")
        outlines = [np.array(ring) for ring in (found.points.exterior, *found.points.interior)]
        for outline in outlines:
            canvas.check(outline, what, _FEWEST_POINTS[kind])
        outer, *holes = (np.rint(outline).astype(np.int32) for outline in outlines)
        mask = np.zeros(canvas.size, np.uint8)
        if kind == "line":
            cv2.polylines(mask, [outer], False, 1, form.line_width)
            canvas.remarks.add(f"Lines are drawn {form.line_width} pixels wide (--line-width)")
        elif kind == "rectangle":
            cv2.rectangle(mask, outer[0].tolist(), outer[1].tolist(), 1, cv2.FILLED)
        else:
            cv2.fillPoly(mask, [outer], 1)
            for hole in holes:
                cv2.fillPoly(mask, [hole], 0)
        canvas.cover(found.classTitle, mask.view(bool))
    return canvas


def _inflated(encoded: str) -> bytes:
    """Nothing if it is damaged, which is then no PNG either."""
    try:
        return zlib.decompressobj().decompress(base64.b64decode(encoded), MAX_TEXT_BYTES)
    except (ValueError, zlib.error):
        return b""
