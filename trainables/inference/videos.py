"""A mask for each frame of a video, and the video with the masks over it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from trainables.data.photos.files import UnreadableImage
from trainables.data.photos.overlays import tinted
from trainables.data.photos.video import open_video, video_writer
from trainables.inference.outputs import (
    MASKS,
    OVERLAYS,
    PROBABILITIES,
    OutputFolder,
    WrittenVideo,
    frame_name,
)
from trainables.inference.predictor import Predictor, probability_bytes
from trainables.inference.smoothing import Smoother

_FRAME_NAME = re.compile(r"\d{6,}\.png", re.IGNORECASE)


def frame_targets(
    folder: OutputFolder, names: Mapping[str, Path], others: Iterable[Path] = ()
) -> list[Path]:
    """The names that a video's frames may take: its first, those present, and those of `others`."""
    parents = [name for kind, name in names.items() if kind != OVERLAYS]
    present = (p / path.name for p in parents for path in (folder.path / p).glob("*"))
    return [
        *(parent / frame_name(0) for parent in parents),
        *(
            n
            for n in chain(present, others)
            if n.parent in parents and _FRAME_NAME.fullmatch(n.name)
        ),
    ]


def predict_video(
    predictor: Predictor,
    path: Path,
    folder: OutputFolder,
    names: Mapping[str, Path],
    smooth: bool,
    advance: Callable[[], None],
) -> WrittenVideo:
    """Of a video that is cut off, the frames before the cut are written before that is raised."""
    smoother = Smoother(predictor.threshold, predictor.decide) if smooth else None
    count, failure = 0, None
    with open_video(path) as video:
        frames = video.frames()
        frames = chain([next(frames)], frames)  # Nothing is replaced unless there is a frame.
        for earlier in frame_targets(folder, names):  # They may be those of a longer video.
            (folder.path / earlier).unlink(missing_ok=True)
        with folder.writing(names[OVERLAYS]) as partial, video_writer(partial, video.rate) as write:
            try:
                for frame in frames:
                    logits = predictor.logits(frame.pixels)
                    if smoother:
                        logits, found = smoother.add(frame.pixels, logits)
                    else:
                        found = predictor.decide(logits)
                    mask, name = found.view(np.uint8) * np.uint8(255), frame_name(count)
                    folder.write_mask(names[MASKS] / name, mask)
                    if PROBABILITIES in names:
                        folder.write(names[PROBABILITIES] / name, probability_bytes(logits))
                    write(replace(frame, pixels=tinted(frame.pixels, mask)))
                    count += 1
                    advance()
            except UnreadableImage as error:
                failure = error
    if failure:
        raise failure
    return WrittenVideo(
        folder.path / names[MASKS],
        count,
        folder.path / names[OVERLAYS],
        smoother.flicker.share if smoother else None,
        smoother.smoothed_flicker.share if smoother else None,
    )
