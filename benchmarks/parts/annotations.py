"""Checking a data set whose masks are the same polygons in each format, against PNG masks."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import scipy.io

from benchmarks.parts.timing import Timing, alone
from spaces.data_options import DataOptions
from trainables.data.dataset import load_dataset
from trainables.data.demo import draw_tree

SETS = ((200, 416, 416), (10, 4032, 3024))  # Photos, their height and their width.
POLYGONS = 50
FORMATS = ("PNG", "TIFF", "MATLAB", "LabelMe", "Supervisely", "COCO", "YOLO")


def measure(folder: Path) -> Iterator[Timing]:
    random = np.random.default_rng(0)
    for count, height, width in SETS:
        (photos := folder / f"photos{count}").mkdir()
        for number in range(count):
            photo = cv2.resize(draw_tree(128, random)[0], (width, height))
            cv2.imwrite(str(photos / f"{number}.jpg"), photo)
        sliver = np.array([[0, 0], [0.1, 0.08], [0.1, 0.09], [0, 0.01]])
        shapes = (random.uniform(0, 0.85, (count, POLYGONS, 1, 2)) + sliver) * (width, height)
        plain = None
        for name in FORMATS:
            data = folder / f"{name}{count}"
            shutil.copytree(photos, data / ("ds/img" if name == "Supervisely" else "images"))
            _write_masks(data, name, shapes.round(1), (height, width))
            seconds, peak = alone(partial(_checking, data))
            label = f"{count} photos of {width}x{height}, {POLYGONS} polygons each"
            yield Timing(f"reading {name}, cold", label, seconds, "PNG" * bool(plain), plain, peak)
            plain = plain or seconds


def _checking(data: Path) -> Callable[[], object]:
    os.environ["SEGFRONT_CACHE"] = f"{data}.cache"
    return partial(load_dataset, DataOptions(data))


def _write_masks(data: Path, kind: str, shapes: np.ndarray, size: tuple[int, int]) -> None:
    def at(name: str) -> Path:
        (data / name).parent.mkdir(exist_ok=True)
        return data / name

    height, width = size
    sides = {"height": height, "width": width}
    if kind == "COCO":
        images = [{"id": n, "file_name": f"{n}.jpg", **sides} for n in range(len(shapes))]
        found = [
            {"image_id": number, "category_id": 1, "segmentation": [points.ravel().tolist()]}
            for number, own in enumerate(shapes)
            for points in own
        ]
        document = {"images": images, "annotations": found, "categories": [{"id": 1, "name": "a"}]}
        at("annotations.json").write_text(json.dumps(document))
        return
    for number, own in enumerate(shapes):
        if kind == "LabelMe":
            found = [{"label": "a", "points": p, "shape_type": "polygon"} for p in own.tolist()]
            photo = {"imagePath": f"{number}.jpg", "imageHeight": height, "imageWidth": width}
            at(f"images/{number}.json").write_text(json.dumps({"shapes": found, **photo}))
        elif kind == "Supervisely":
            found = [{"classTitle": "a", "points": {"exterior": p}} for p in own.tolist()]
            at(f"ds/ann/{number}.jpg.json").write_text(
                json.dumps({"size": sides, "objects": found})
            )
        elif kind == "YOLO":
            shares = (own / (width, height)).reshape(len(own), -1)
            np.savetxt(at(f"labels/{number}.txt"), shares, "0" + " %.6f" * shares.shape[1])
        else:
            mask = cv2.fillPoly(np.zeros(size, np.uint8), list(own.astype(np.int32)), 255)
            if kind == "MATLAB":
                scipy.io.savemat(at(f"masks/{number}.mat"), {"m": mask > 0}, do_compression=True)
            else:
                cv2.imwrite(str(at(f"masks/{number}.{kind.lower()}")), mask)
