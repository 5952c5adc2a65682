"""Generated trees: tapering branches down to one pixel, foliage, clutter and changing light."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from trainables.files import atomic_write, cache_folder

COUNT, SIZE = 120, 128
_VERSION = 1  # Raise it with any change to the pictures.


def demo_folder() -> Path:
    """The default demo, made on first use."""
    folder = cache_folder() / f"demo-{_VERSION}"
    if len(list(folder.glob("*/*.png"))) != 2 * COUNT:
        write_demo(folder, COUNT, SIZE, seed=0)
    return folder


def write_demo(folder: Path, count: int = COUNT, size: int = SIZE, seed: int = 0) -> None:
    """Write `count` square photos to `folder/images` and their 0/255 masks to `folder/masks`."""
    for index in range(count):
        photo, mask = draw_tree(size, np.random.default_rng([seed, index]))
        for name, pixels in (("images", photo), ("masks", mask)):
            with atomic_write(folder / name / f"tree_{index:04d}.png") as partial:
                Image.fromarray(pixels).save(partial, "PNG", compress_level=1)


def draw_tree(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A photo and the mask of the wood that is visible in it."""
    mask = np.zeros((size, size), np.uint8)
    foot = np.array([rng.uniform(0.35, 0.65) * size, size])
    _grow(mask, foot, rng.normal(0, 0.1), size * rng.uniform(0.24, 0.32), size / 15, 5, rng)

    photo = _backdrop(size, rng)
    _scatter_leaves(photo, 40, rng)
    bark = np.array([92, 60, 40]) * rng.uniform(0.7, 1.2)
    photo[mask > 0] = bark + rng.normal(0, 7, (np.count_nonzero(mask), 1))
    bare = photo.copy()
    _scatter_leaves(photo, 5, rng)
    mask[(photo != bare).any(axis=2)] = 0

    shade = 1 + np.linspace(-1, 1, size)[None, :, None] * rng.uniform(-0.15, 0.15)
    light = rng.uniform(0.75, 1.15) * rng.uniform(0.94, 1.06, 3) * shade
    lit = cv2.GaussianBlur(photo, (3, 3), 0.45) * light + rng.normal(0, 3, photo.shape)
    return lit.clip(0, 255).astype(np.uint8), mask


def _grow(
    mask: np.ndarray,
    start: np.ndarray,
    angle: float,
    length: float,
    width: float,
    depth: int,
    rng: np.random.Generator,
) -> None:
    for _ in range(2):
        angle += rng.normal(0, 0.12)
        end = start + length / 2 * np.array([np.sin(angle), -np.cos(angle)])
        cv2.line(mask, _point(start), _point(end), 255, max(1, round(width)))
        start, width = end, width * 0.85
    if depth > 1:
        for side in (-1, 1):
            turned = angle + side * rng.uniform(0.25, 0.7)
            _grow(
                mask, start, turned, length * rng.uniform(0.65, 0.85), width * 0.8, depth - 1, rng
            )


def _backdrop(size: int, rng: np.random.Generator) -> np.ndarray:
    """Sky over grass, with pale walls and wires that are not wood."""
    sky = np.linspace(rng.uniform((110, 150, 200), (180, 200, 250)), (215, 220, 225), size)
    photo = np.repeat(sky[:, None], size, axis=1).astype(np.float32)
    horizon = round(size * rng.uniform(0.7, 0.9))
    for _ in range(3):
        left, top = _point(rng.uniform((0, 0.4), (0.9, 0.7)) * size)
        photo[top:horizon, left : left + size // 6] = rng.uniform(150, 200) + rng.normal(0, 8, 3)
    photo[horizon:] = rng.uniform((90, 135, 70), (135, 175, 110))
    for _ in range(2):
        left, right = _point(rng.uniform(0, 0.6, 2) * size)
        cv2.line(photo, (0, left), (size, right), (120, 130, 150), max(1, size // 128))
    return photo


def _scatter_leaves(photo: np.ndarray, count: int, rng: np.random.Generator) -> None:
    size = len(photo)
    for _ in range(count):
        centre = _point(rng.normal((0.5, 0.38), 0.2) * size)
        axes = _point(rng.uniform((0.02, 0.01), (0.045, 0.025)) * size)
        green = rng.uniform((50, 120, 40), (110, 180, 90)).tolist()
        cv2.ellipse(photo, centre, axes, rng.uniform(0, 180), 0, 360, green, -1)


def _point(position: np.ndarray) -> tuple[int, int]:
    return round(position[0]), round(position[1])
