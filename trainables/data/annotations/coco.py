"""COCO's JSON. Polygons and run lengths are drawn by pycocotools."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired

import cv2
import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt
from typing_extensions import TypedDict

from trainables.data.annotations.canvas import Canvas
from trainables.data.pairs import MaskForm
from trainables.data.text_files import UnreadableFile, read_json, validated

_MERGED_AT_ONCE = 8


class _Image(TypedDict):
    id: int | str
    file_name: str
    height: NotRequired[PositiveInt | None]
    width: NotRequired[PositiveInt | None]


class _Category(TypedDict):
    id: int | str
    name: str | int


class _Annotation(TypedDict):
    id: NotRequired[Any]
    image_id: int | str
    category_id: int | str
    segmentation: NotRequired[Any]  # Checked when it is drawn, so a fault costs one photo.


class _Document(TypedDict):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _RunLengths(BaseModel):
    size: tuple[PositiveInt, PositiveInt]
    counts: str | list[NonNegativeInt]


@dataclass(frozen=True)
class CocoFile:
    photos: list[tuple[str, MaskForm]]  # Each file name with its annotations.
    orphans: list[str]  # The image ids of annotations for which it lists no image.
    has_shapes: bool


def read_coco(path: Path) -> CocoFile | None:
    """None for JSON of another kind, such as COCO's own captions."""
    content = read_json(path)
    if not isinstance(content, dict) or not {"annotations", "categories"} <= content.keys():
        return None
    document = validated(content, _Document, path, "COCO JSON")
    names = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    shapes = defaultdict(list)
    for place, found in enumerate(document["annotations"], 1):
        category = str(found["category_id"])
        shape = found.get("id", place), names.get(category, category), found.get("segmentation")
        shapes[str(found["image_id"])].append(shape)
    has_shapes = any(shape[2] for held in shapes.values() for shape in held)
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise UnreadableFile(path, "gives one id to several images. Export it again.")
    photos = []
    for key, image in images.items():
        entry = json.dumps([image.get("height"), image.get("width"), shapes.pop(key, [])])
        photos.append((image["file_name"], MaskForm("coco", entry=key, content=entry)))
    return CocoFile(photos, list(shapes), has_shapes)


def draw_coco(path: Path, form: MaskForm) -> Canvas:
    from pycocotools import mask as coco_mask

    assert form.size is not None
    height, width, shapes = json.loads(form.content or _entry(path, form.entry))
    canvas = Canvas(path, (height or form.size[0], width or form.size[1]))
    by_class: dict[str, list[Any]] = defaultdict(list)
    for key, name, segmentation in shapes:
        what = f"annotation {key} of image {form.entry}"
        if not segmentation:
            raise canvas.fault(f"{what} has no segmentation, at most a box")
        encode = _runs if isinstance(segmentation, dict) else _polygons
        by_class[name] += encode(segmentation, canvas, what)
    for name, runs in by_class.items():
        while len(runs) > 1:  # All at once, the time would grow with the square of their number.
            starts = range(0, len(runs), _MERGED_AT_ONCE)
            runs = [coco_mask.merge(runs[start : start + _MERGED_AT_ONCE]) for start in starts]
        canvas.add(name, np.ascontiguousarray(coco_mask.decode(runs[0])).view(bool))
    return canvas


def _entry(path: Path, key: str) -> str:
    found = read_coco(path)
    for _, form in found.photos if found else ():
        if form.entry == key:
            return form.content
    raise UnreadableFile(path, f"no longer lists the image {key}.")


def _polygons(segmentation: Any, canvas: Canvas, what: str) -> list[Any]:
    from pycocotools import mask as coco_mask

    runs = []
    nested = isinstance(segmentation, list) and isinstance(segmentation[0], list)
    for outline in segmentation if nested else [segmentation]:
        try:
            points = np.array(outline, float).reshape(-1, 2)
        except (TypeError, ValueError, OverflowError):
            raise canvas.fault(f"a polygon of {what} is not a list of x, y, x, y") from None
        canvas.check(points, f"a polygon of {what}", 3)
        (encoded,) = coco_mask.frPyObjects([points.ravel().tolist()], *canvas.size)
        if not coco_mask.area(encoded):
            line = np.zeros(canvas.size, np.uint8)
            cv2.polylines(line, [points.astype(np.int32)], True, 1)
            encoded = coco_mask.encode(np.asfortranarray(line))
            canvas.remarks.add("Polygons too thin to hold a pixel are drawn one pixel wide")
        runs.append(encoded)
    return runs


def _runs(segmentation: Any, canvas: Canvas, what: str) -> list[Any]:
    from pycocotools import mask as coco_mask

    stored = validated(segmentation, _RunLengths, canvas.path, f"COCO JSON in {what}")
    counts = _unpacked(stored.counts) if isinstance(stored.counts, str) else stored.counts
    height, width = canvas.size
    # pycocotools trusts the counts, and would read memory that they do not fill.
    if stored.size != canvas.size or sum(counts) != height * width or min(counts) < 0:
        raise canvas.fault(f"the run lengths of {what} do not fill its image of {width}x{height}")
    return [coco_mask.frPyObjects({"size": canvas.size, "counts": counts}, height, width)]


def _unpacked(text: str) -> list[int]:
    """COCO's compressed counts: signed, five bits a letter, each relative to the last but one."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32 or shift > 35:
            value -= bool(bits & 16) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
