"""A scene of crossing bars, and every form in which its mask can be saved.

The bars are upright rectangles, on whose pixels all tools agree.
"""

import base64
import io
import json
import zlib
from dataclasses import dataclass

import h5py
import numpy as np
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask

from tests.trainables.data.sets import COUNT, grey, save


@dataclass(frozen=True)
class Scene:
    photo: np.ndarray
    mask: np.ndarray
    bars: list  # Left, top, right and bottom pixel of each.

    def outlines(self, grown=0):
        """Through the corner pixels; for COCO, which counts their edges, `grown` by one."""
        return [
            [[left, top], [right + grown, top], [right + grown, low + grown], [left, low + grown]]
            for left, top, right, low in self.bars
        ]


def scenes(seed, count=COUNT):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        height, width = rng.integers(30, 50, 2).tolist()
        mask, bars = np.zeros((height, width), bool), []
        for place in range(3):
            left, top, length, thickness = rng.integers([1, 1, 6, 0], [15, 15, 14, 3]).tolist()
            across, down = (length, thickness) if place % 2 else (thickness, length)
            bars.append((left, top, left + across, top + down))
            mask[top : top + down + 1, left : left + across + 1] = True
        yield Scene(rng.integers(0, 256, (height, width, 3), np.uint8), mask, bars)


def at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_json(path, content):
    at(path).write_text(json.dumps(content))


def write_tiff(path, pixels, nodata=None, **options):
    tags = [] if nodata is None else [(42113, "s", 0, str(nodata))]
    tifffile.imwrite(at(path), pixels, extratags=tags, **options)


def png_bytes(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def labelme_document(scene, shapes, name="", embed=False):
    return {
        "version": "5.4.1",
        "shapes": shapes,
        "imagePath": name,
        "imageData": encoded(png_bytes(scene.photo)) if embed else None,
        "imageHeight": scene.mask.shape[0],
        "imageWidth": scene.mask.shape[1],
    }


def shape(points, kind="polygon", label="crack", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def polygons(scene):
    return [
        shape(points, label=label)
        for points, label in zip(scene.outlines(), ["crack", "Crack", "CRACK "], strict=True)
    ]


def coco_document(found, segmentations, folder=""):
    images = [
        {"id": i, "file_name": f"{folder}s{i}.png", "height": len(s.mask), "width": s.mask.shape[1]}
        for i, s in enumerate(found)
    ]
    annotations = [
        {"id": 10 * i + n, "image_id": i, "category_id": 7, "segmentation": segmentation}
        for i, scene in enumerate(found)
        for n, segmentation in enumerate(segmentations(scene))
    ]
    categories = [{"id": 0, "name": "defects"}, {"id": 7, "name": "Crack"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco_polygons(scene):
    return [[np.ravel(points).tolist()] for points in scene.outlines(grown=1)]


def coco_packed(scene):
    runs = coco_mask.encode(np.asfortranarray(scene.mask, np.uint8))
    return [{"size": runs["size"], "counts": runs["counts"].decode()}]


def coco_counts(scene):
    edges = np.flatnonzero(np.diff(scene.mask.T.ravel(), prepend=False))
    counts = np.diff([0, *edges, scene.mask.size]).tolist()
    return [{"size": scene.mask.shape, "counts": counts}]


def yolo_text(scene, number=0):
    shares = (np.ravel(np.divide(points, scene.mask.shape[::-1])) for points in scene.outlines())
    return "".join(f"{number} {' '.join(f'{x:.6f}' for x in line)}\r\n" for line in shares)


def write_photos(root, found, pattern="images/s{}.png"):
    for i, scene in enumerate(found):
        save(root / pattern.format(i), scene.photo)


def each(pattern, write, photos="images/s{}.png", files=()):
    """A form with a file for each photo. `files` are further names and texts."""

    def form(root, found):
        if photos:
            write_photos(root, found, photos)
        for i, scene in enumerate(found):
            write(at(root / pattern.format(i)), scene)
        for name, text in files:
            at(root / name).write_text(text)

    return form


def coco(name, segmentations, folder=""):
    def form(root, found):
        write_photos(root, found)
        write_json(root / name, coco_document(found, segmentations, folder))

    return form


def labelme(shapes, embed=False):
    return lambda path, s: write_json(path, labelme_document(s, shapes(s), embed=embed))


def supervisely(objects):
    def write(path, scene):
        size = dict(zip(("height", "width"), scene.mask.shape, strict=True))
        found = [{"classTitle": "crack", **each} for each in objects(scene)]
        write_json(path, {"tags": [], "size": size, "objects": found})

    return each("ds0/ann/s{}.png.json", write, "ds0/img/s{}.png")


def tiff(pixels, **options):
    return each("masks/s{}.tif", lambda path, s: write_tiff(path, pixels(s.mask), **options))


def mat(variables):
    def write(path, scene):
        scipy.io.savemat(path, variables(scene.mask), do_compression=True)

    return each("groundTruth/s{}.mat", write)


def berkeley(mask):
    cell = np.empty((1, 2), object)
    for place, drawn in enumerate([mask, mask[::-1]]):
        cell[0, place] = {"Segmentation": drawn.astype(np.uint16) + 1, "Boundaries": ~drawn}
    return {"groundTruth": cell}


def write_mat_7_3(path, scene):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["result/bw"] = scene.mask.T.astype(np.uint8)


def mask_shape(scene):
    corners = [[1, 1], [scene.mask.shape[1] - 1, len(scene.mask) - 1]]
    return [shape(corners, "mask", mask=encoded(png_bytes(scene.mask[1:, 1:])))]


PALETTE = np.zeros((3, 256), np.uint16)
PALETTE[0, 1] = 128 * 257
FORMS = {
    "png": each("masks/s{}.png", lambda path, s: save(path, grey(s.mask))),
    "cut-out": each("masks/s{}.png", lambda p, s: save(p, np.dstack([s.photo, grey(s.mask)]))),
    "cut-out on black": each(
        "masks/s{}.png",
        lambda p, s: save(p, np.dstack([s.photo * s.mask[..., None], grey(s.mask)])),
    ),
    "nnU-Net": each(
        "labelsTr/s_00{}.png",
        lambda path, s: save(path, s.mask.astype(np.uint8)),
        "imagesTr/s_00{}_0000.png",
        [("dataset.json", '{"labels": {"background": 0, "crack": 1}}')],
    ),
    "tiff int64": tiff(lambda m: m.astype("i8"), compression="lzw"),
    "tiff bool": tiff(lambda m: m),
    "tiff float64": tiff(lambda m: m.astype("f8"), bigtiff=True, byteorder=">"),
    "tiff float16": tiff(lambda m: m.astype("f2"), tile=(16, 16)),
    "tiff of Fiji": tiff(grey, photometric="miniswhite"),
    "tiff of a scanner": tiff(lambda m: ~m, photometric="miniswhite"),
    "tiff palette": tiff(lambda m: m.astype("u1"), colormap=PALETTE),
    "tiff planar": tiff(
        lambda m: np.array([m] * 3, "u2"), photometric="rgb", planarconfig="separate"
    ),
    "tiff 16-bit red": tiff(
        lambda m: (m[..., None] * [65535, 0, 0]).astype("u2"), photometric="rgb"
    ),
    "tiff with nodata 0": tiff(grey, nodata=0),
    "mat": mat(lambda m: {"anything": m, "scale": 2.5}),
    "mat sparse": mat(lambda m: {"m": scipy.sparse.csc_array(m.astype(float))}),
    "mat struct": mat(lambda m: {"s": {"inner": {"mask": m * 1.0, "depth": m * 7.0 + 1}}}),
    "mat Berkeley": mat(berkeley),
    "mat 7.3": each("groundTruth/s{}.mat", write_mat_7_3),
    "LabelMe": each("images/s{}.json", labelme(polygons)),
    "LabelMe apart": each("annotations/s{}.json", labelme(polygons)),
    "LabelMe embedded": each("s{}.json", labelme(polygons, embed=True), photos=None),
    "LabelMe rectangles": each(
        "images/s{}.json", labelme(lambda s: [shape([b[2:], b[:2]], "rectangle") for b in s.bars])
    ),
    "LabelMe mask": each("images/s{}.json", labelme(mask_shape)),
    "COCO polygons": coco("annotations/instances_default.json", coco_polygons),
    "COCO packed": coco("images/_annotations.coco.json", coco_packed),
    "COCO counts": coco("result.json", coco_counts, "C:\\data\\images\\"),
    "YOLO": each(
        "labels/s{}.txt",
        lambda path, s: path.write_text(yolo_text(s, 1)),
        files=[("data.yaml", "names: [stain, crack]")],
    ),
    "YOLO bare": each("images/s{}.txt", lambda path, s: path.write_text(yolo_text(s))),
    "Supervisely polygons": supervisely(
        lambda s: [{"points": {"exterior": p}} for p in s.outlines()]
    ),
    "Supervisely bitmap": supervisely(
        lambda s: [
            {"bitmap": {"data": encoded(zlib.compress(png_bytes(s.mask[1:]))), "origin": [0, 1]}}
        ]
    ),
}
