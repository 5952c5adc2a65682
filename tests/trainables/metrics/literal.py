"""The metrics word for word, on sets of pixels. Slow, and shares no code with the product."""

import numpy as np
from skimage.morphology import skeletonize

SQUARE = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]


def pixels(mask):
    return {(int(y), int(x)) for y, x in np.argwhere(mask)}


def around(pixel, offsets):
    return {(pixel[0] + dy, pixel[1] + dx) for dy, dx in offsets}


def components(mask):
    left, found = set(mask), []
    while left:
        component, edge = set(), {left.pop()}
        while edge:
            component |= edge
            edge = {near for pixel in edge for near in around(pixel, SQUARE)} & left
            left -= edge
        found.append(component)
    return found


def iou(a, b):
    return len(a & b) / len(a | b) if a or b else 1.0


def dice(a, b):
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 1.0


def f1(a, b, found_of_a, found_of_b):
    if not a or not b:
        return float(a == b)
    shares = len(found_of_a) / len(a), len(found_of_b) / len(b)
    return 2 / (1 / shares[0] + 1 / shares[1]) if all(shares) else 0.0


def within_two(points, others):
    return {(y, x) for y, x in points if any((y - v) ** 2 + (x - u) ** 2 <= 4 for v, u in others)}


def preserved(component, candidates):
    best = max(candidates, key=lambda c: (len(c & component), iou(c, component)), default=set())
    return iou(best, component) > 0.5


def literal_scores(truth, prediction, ignored, width):
    truth, prediction = truth & ~ignored, prediction & ~ignored
    image, y, p = pixels(np.ones_like(truth)), pixels(truth), pixels(prediction)
    span = range(-width, width + 1)
    disk = [(dy, dx) for dy in span for dx in span if dx**2 + dy**2 <= (width / 2) ** 2]

    def erode(mask, shape):
        return {pixel for pixel in mask if around(pixel, shape) & image <= mask}

    def dilate(mask, shape):
        return {near for pixel in mask for near in around(pixel, shape)} & image

    thin_y, thin_p = (m - dilate(erode(m, disk), disk) for m in (y, p))
    edge_y, edge_p = (dilate(m, SQUARE) - erode(m, SQUARE) for m in (y, p))
    line_y, line_p = pixels(skeletonize(truth)), pixels(skeletonize(prediction))
    parts_y, parts_p = components(y), components(p)
    counts = len(parts_y), len(parts_p)
    scores = {
        "iou": iou(y, p),
        "dice": dice(y, p),
        "precision": len(y & p) / len(p) if p else float(not y),
        "recall": len(y & p) / len(y) if y else None,
        "ts_iou": iou(thin_y, thin_p) if thin_y else None,
        "cpr": sum(preserved(part, parts_p) for part in parts_y) / len(parts_y) if y else None,
        "boundary_f1": f1(edge_y, edge_p, within_two(edge_y, edge_p), within_two(edge_p, edge_y)),
        "skeleton_similarity": dice(line_y, line_p),
        "cl_dice": f1(line_y, line_p, line_y & p, line_p & y),
        "component_error": abs(counts[0] - counts[1]),
        "opened_iou": iou(*(dilate(erode(m, SQUARE), SQUARE) for m in (y, p))),
        "component_count_ratio": min(counts) / max(counts) if max(counts) else 1.0,
        "boundary_iou": iou(y - erode(y, SQUARE), p - erode(p, SQUARE)),
        "skeleton_iou": iou(line_y, line_p),
    }
    if y:
        return scores
    kept = {name: scores[name] for name in ("recall", "cpr", "component_error")}
    return dict.fromkeys(scores, 0.0 if p else None) | kept | {"ts_iou": 0.0 if thin_p else None}
