"""Decoding a video file, frame by frame, to upright 8-bit RGB, and encoding one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.photos.files import UnreadableImage, apply_orientation

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)
VIDEO_NAMES = "MP4, MOV, MKV, WebM, AVI, MTS or MPEG"
# FFmpeg goes by a file's content, and would follow the addresses in a playlist of any name.
_LOCAL_FORMATS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg",
    "protocol_whitelist": "file",
}
_ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}  # EXIF's, by the degrees to turn anticlockwise.
_USUAL_RATE = Fraction(30)
_MISSING_FRAMES = 3  # A whole file's packets may end this much before the time that it states.
_TICK = Fraction(1, 90_000)
_H264 = {"crf": "20", "preset": "veryfast"}


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    seconds: float  # Since the first frame.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    """An open file. `seconds` is the length that it states, or 0."""

    def __init__(self, path: Path, container: Any) -> None:
        self._path, self._container = path, container
        self._stream = container.streams.best("video")
        if self._stream is None:
            raise UnreadableImage(path, "holds no video.")
        self.rate: Fraction = self._stream.guessed_rate or _USUAL_RATE
        own = float((self._stream.duration or 0) * self._stream.time_base)
        self._timed = [self._stream] if own else list(container.streams)
        self.seconds: float = own or (container.duration or 0) / 1e6
        if container.format.name == "avi":  # FFmpeg shortens a cut file's duration to fit.
            self.seconds = max(self.seconds, float(self._stream.frames * self._stream.time_base))

    def frames(self) -> Iterator[Frame]:
        """Raises `UnreadableImage` after the last good frame, if the file is cut off or damaged."""
        import av
        from av.video.reformatter import Interpolation

        # FFmpeg's quick conversion darkens by a grey level, and repeats each colour sample.
        exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        count, start, seconds = 0, None, -1.0
        try:
            for frame in self._decoded():
                if start is None:
                    start = frame.time or 0
                stated = (frame.time or 0) - start
                seconds = stated if stated > seconds else seconds + float(1 / self.rate)
                turn = _ORIENTATIONS.get(frame.rotation % 360, 1)
                pixels = frame.to_ndarray(format="rgb24", interpolation=exact)
                yield Frame(apply_orientation(pixels, turn), seconds)
                count += 1
            if not count:
                raise EOFError
        except (av.FFmpegError, EOFError):
            stated_length = f" of its {self.seconds:.1f} s" if self.seconds else ""
            raise UnreadableImage(
                self._path,
                f"is cut off or damaged after {count:,} frames{stated_length}. Copy it again.",
            ) from None

    def _decoded(self) -> Iterator[Any]:
        end, whole = 0.0, True
        for packet in self._container.demux(self._timed):
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is self._stream:
                whole = not packet.is_corrupt
                yield from self._stream.decode(packet if whole else None)
                if not whole:
                    break
        if not whole or end < self.seconds - _MISSING_FRAMES / self.rate:
            raise EOFError


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    import av  # Slow to import.

    try:
        file = path.open("rb")
    except OSError as error:
        raise UnreadableImage(path, f"cannot be opened: {error.strerror}.") from None
    with file:
        try:
            container = av.open(file, "r", container_options=_LOCAL_FORMATS)
        except (av.FFmpegError, OSError):
            raise UnreadableImage(
                path,
                f"is cut off, damaged or not a video ({VIDEO_NAMES}). An MP4 or MOV whose "
                "recording or copying was interrupted lacks its index. Copy it again.",
            ) from None
        with container:
            yield Video(path, container)


@contextmanager
def video_writer(path: Path, rate: Fraction) -> Iterator[Callable[[Frame], None]]:
    """An MP4 in H.264 with the first frame's size, made even, and each frame's own time."""
    import av

    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, options=_H264)
        codec = stream.cctx
        codec.time_base, codec.thread_type = _TICK, "AUTO"
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709.

        def write(frame: Frame) -> None:
            odd = [(0, side % 2) for side in frame.pixels.shape[:2]]
            picture = av.VideoFrame.from_ndarray(np.pad(frame.pixels, [*odd, (0, 0)], "edge"))
            if not codec.is_open:
                codec.width, codec.height = picture.width, picture.height
            picture = picture.reformat(
                codec.width, codec.height, "yuv420p", None, "ITU709", dst_color_range="MPEG"
            )
            picture.pts, picture.time_base = round(frame.seconds / _TICK), _TICK
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())
