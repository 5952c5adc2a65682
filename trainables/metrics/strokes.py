"""The length, width and branching of a mask's strokes, in pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from trainables.metrics.centre_lines import CentreLines, centre_lines

_RAY_STEP, _STEPS_AT_ONCE = 0.25, 24
# From the middle of its last disk, within these angles, a round end reaches 1 radius and a square
# one 1.4. Between these two ratios, an end counts as partly round.
_FAN, _SQUARENESS = range(21, 70, 8), (1.08, 1.22)
_LEAST_STRETCH = 6  # Pixels of a line that tell its direction.
_CHORD_SPREAD = 5


@dataclass(frozen=True)
class Strokes:
    """`length` is that of the centre lines. All are zero for an empty mask."""

    length: float = 0.0
    area: float = 0.0
    width_mean: float = 0.0
    width_max: float = 0.0
    components: int = 0
    tips: int = 0
    junctions: int = 0


def measure_strokes(mask: np.ndarray) -> Strokes:
    """Of a boolean mask."""
    mask = np.ascontiguousarray(mask, dtype=bool)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return Strokes()
    mask = np.pad(mask[top : top + height, left : left + width], 1)
    lines, area = centre_lines(mask), np.count_nonzero(mask)
    added, caps = _ends(mask, lines)
    length = float(lines.lengths(lines.smooth_points).sum() + added)
    dots = 2 * lines.radii[lines.degrees == 0] - 1
    width_mean = float(area / (length + math.pi / 4 * caps + dots.sum()))
    return Strokes(
        length=length,
        area=float(area),
        width_mean=width_mean,
        width_max=max(_greatest_width(mask, lines), width_mean),
        components=int(lines.labels().max()) + 1,
        tips=len(lines.tips),
        junctions=lines.junctions(),
    )


def _ends(mask: np.ndarray, lines: CentreLines) -> tuple[float, float]:
    """The length that the skeleton lacks at its tips, and that of the round caps beyond.

    Thinning shortens a stroke, and bends its end into a corner. So the last part is replaced by a
    straight line, up to an end that is cut square or to the middle of a round one.
    """
    tips, points = lines.tips, lines.smooth_points
    # Never past a third of its branch, so that the two ends of a short one do not meet.
    branch = lines.branches()
    place, edge = np.nonzero(lines.degrees[lines.edges] == 1)
    own = branch[edge[np.argsort(lines.edges[place, edge])]]
    whole = np.bincount(branch, lines.lengths(lines.points))[own]
    # At a tip that lies in a corner the radius is small, so it is read further along, twice.
    radii = lines.radii[tips]
    for _ in range(2):
        radii = lines.radii[lines.walk(tips, np.minimum(2 * radii + 4, whole / 2))[0]]
    start, dropped = lines.walk(tips, np.minimum(1.5 * radii + 1, whole / 3 - 1))
    behind = lines.walk(tips, dropped + np.maximum(radii, _LEAST_STRETCH))[0]
    origins, directions = points[start], _unit(points[start] - points[behind])
    # A step onwards, to the middle of the stroke, follows it where it curves.
    onwards = (_reach(mask, origins, directions) - 1.3 * radii).clip(0)
    bases, across = origins + directions * onwards[:, None], _turned(directions, 90)
    left, right = _reach(mask, bases, across), _reach(mask, bases, -across)
    bases += across * ((left - right) / 2).clip(-radii, radii)[:, None]
    directions = _unit(bases - origins + directions * _LEAST_STRETCH / 2)
    radii, ahead = np.minimum((left + right) / 2, radii), _reach(mask, bases, directions)
    middles = bases + directions * (ahead - radii)[:, None]
    fans = [[_reach(mask, middles, _turned(directions, s * t)) for t in _FAN] for s in (1, -1)]
    corners = np.max(fans, axis=1).mean(axis=0)
    caps = np.minimum(radii * np.interp(corners / (radii + 0.25), _SQUARENESS, (1, 0)), ahead)
    return (onwards + ahead - caps - np.hypot(*(points[tips] - origins).T)).sum(), caps.sum()


def _greatest_width(mask: np.ndarray, lines: CentreLines) -> float:
    """The distance to the background tells a width to a pixel or so, and mean chords the rest."""
    least, most = 2 * lines.radii - 2, 2 * lines.radii + 1
    wide, points = (most >= least.max()) & (lines.degrees == 2), lines.smooth_points
    neighbours = np.arange(len(points))
    neighbours[lines.edges[0]], neighbours[lines.edges[1]] = lines.edges[1], lines.edges[0]
    along = _unit(points[neighbours[wide]] - points[wide])
    chords = np.maximum(least, 1)
    # A little to either side, as a diagonal chord through pixels' centres is often too long.
    starts = [points[wide] + side * math.sqrt(2) / 4 * along for side in (1, -1)]
    chords[wide] = sum(_reach(mask, s, _turned(along, t)) for s in starts for t in (90, -90)) / 2
    return float(lines.averaged(chords.clip(least, most), _CHORD_SPREAD).clip(least, most).max())


def _reach(mask: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How far each ray runs before it leaves the foreground."""
    reach, going = np.zeros(len(origins)), np.arange(len(origins))
    last, ahead = np.array(mask.shape) - 1, _RAY_STEP * (np.arange(_STEPS_AT_ONCE) + 0.5)
    while len(going):
        distances = reach[going, None, None] + ahead[:, None]
        places = np.rint(origins[going, None] + directions[going, None] * distances)
        rows, columns = places.astype(np.intp).clip(0, last).transpose(2, 0, 1)
        inside = np.logical_and.accumulate(mask[rows, columns], axis=1)
        reach[going] += _RAY_STEP * inside.sum(axis=1)
        going = going[inside[:, -1]]
    return reach


def _unit(vectors: np.ndarray) -> np.ndarray:
    """A vector of no length gets any direction."""
    angles = np.arctan2(*vectors.T)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _turned(directions: np.ndarray, degrees: float) -> np.ndarray:
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    return directions @ np.array([[cosine, sine], [-sine, cosine]])
