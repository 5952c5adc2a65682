"""Flicker and IoU with and without `predict --smooth`, where each frame's true mask is known.

python -m benchmarks.clips RUN [--trial ID]

A camera moves over the run's test photos. The clips get a sensor's noise and are stored in H.264.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import click
import cv2
import numpy as np

from search import load_model, load_run
from search.cli.output import format_option, print_rows
from trainables.data.labels.detection import read_mask
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import MaskForm
from trainables.data.photos.decoding import read_photo
from trainables.predict import predict_folder

NOISE = 3  # The sensor's, in grey levels.
LARGEST_FRAME = (960, 540)


@dataclass(frozen=True)
class Clip:
    """`views` holds each frame's homography from the photo. `size` is the width and height."""

    views: list[np.ndarray]
    size: tuple[int, int]

    def seen(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        for view in self.views:
            yield cv2.warpPerspective(pixels, view, self.size, borderMode=cv2.BORDER_REFLECT)

    def filmed(self, photo: np.ndarray) -> Iterator[np.ndarray]:
        random = np.random.default_rng(0)
        for frame in self.seen(photo):
            noise = NOISE * random.standard_normal(frame.shape, np.float32)
            yield cv2.add(frame, noise, dtype=cv2.CV_8U)

    def truths(self, mask: np.ndarray) -> Iterator[np.ndarray]:
        return (frame > 127 for frame in self.seen(mask * np.uint8(255)))

    def flicker(self, masks: Iterable[np.ndarray]) -> float:
        """As `predict` defines it, but by the true motion."""
        changed = marked = 0
        previous = None
        for view, mask in zip(self.views, masks, strict=True):
            if previous is not None:
                step = view @ np.linalg.inv(previous[0])
                moved, inside = (
                    cv2.warpPerspective(pixels * np.uint8(255), step, self.size)
                    for pixels in (previous[1], np.ones_like(mask))
                )
                changed += np.count_nonzero((mask ^ (moved > 127)) & (inside == 255))
                marked += np.count_nonzero((mask | (moved > 127)) & (inside == 255))
            previous = view, mask
        return changed / marked


def camera_move(shape: tuple[int, ...], size: tuple[int, int], frames: int, seed: int = 0) -> Clip:
    """A sway about the photo's middle that pans, rolls, nears and tilts, with a little shake."""
    random = np.random.default_rng(seed)
    phases, periods = random.uniform(0, 2 * math.pi, 5), random.uniform(60, 120, 5)
    room = (np.array(shape[1::-1]) - size).clip(0, min(size) / 2) / 2
    views = []
    for number in range(frames):
        across, down, roll, near, tilt = np.sin(phases + 2 * math.pi * number / periods)
        middle = np.array(shape[1::-1]) / 2 + room * (across, down) + random.normal(0, 0.5, 2)
        turn = np.vstack(
            [
                cv2.getRotationMatrix2D((0, 0), 4 * roll, 1 + 0.08 * near),
                [0, 0.05 * tilt / size[1], 1],
            ]
        )
        views.append(_shift(np.array(size) / 2) @ turn @ _shift(-middle))
    return Clip(views, size)


def write_video(
    path: Path, frames: Iterable[np.ndarray], rotation: int = 0, **options: str
) -> Path:
    """In H.264 at 30 frames a second. `options` are the container's."""
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream("libx264", 30, options={"crf": "23", "preset": "veryfast"})
        stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            if not number:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def _shift(by: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]])


def _iou(masks: list[np.ndarray], truths: list[np.ndarray]) -> float:
    return float(np.logical_and(masks, truths).sum() / np.logical_or(masks, truths).sum())


@click.command(help=__doc__)
@click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
@click.option("--trial", type=int)
@click.option("--clips", default=4, show_default=True)
@click.option("--frames", default=60, show_default=True)
@format_option
def main(folder: Path, trial: int | None, clips: int, frames: int, output_format: str) -> None:
    run, rows = load_run(folder), []
    model = load_model(run, trial).tuned(zoom=1)
    reading = MaskReading.from_dict(run.info["data"]["reading"])
    pairs = [pair for pair in run.pairs() if pair["split"] == "test"]
    for seed, pair in enumerate(pairs[:: max(len(pairs) // clips, 1)][:clips]):
        photo = read_photo(Path(pair["image"]), model.card.intensity)
        truth = read_mask(Path(pair["mask"]), reading, MaskForm.from_json(pair["mask_form"]))[0]
        size = np.minimum(np.array(photo.shape[1::-1]) * 0.4 // 1 * 2, LARGEST_FRAME).astype(int)
        clip = camera_move(photo.shape, tuple(size.tolist()), frames, seed)
        row, truths = {"photo": pair["name"]}, list(clip.truths(truth))
        row["truth_flicker"] = clip.flicker(truths)  # From rounding to pixels alone.
        with tempfile.TemporaryDirectory() as scratch:
            path = write_video(Path(scratch, "clip.mp4"), clip.filmed(photo))
            for prefix in ("", "smoothed_"):
                video = predict_folder(model, path, scratch, smooth=bool(prefix)).videos[path]
                masks = [cv2.imread(str(name), cv2.IMREAD_GRAYSCALE) > 0 for name in video.masks]
                row |= {
                    f"{prefix}flicker": clip.flicker(masks),
                    f"{prefix}iou": _iou(masks, truths),
                }
        rows.append(row | {"reported": video.flicker, "smoothed_reported": video.smoothed_flicker})
    means = {key: float(np.mean([row[key] for row in rows])) for key in list(rows[0])[1:]}
    print_rows([*rows, {"photo": "mean", **means}], output_format)


if __name__ == "__main__":
    main()
