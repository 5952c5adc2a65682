"""Reading each file once for all that the checks need, and remembering it by content."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from spaces.errors import UserError
from trainables.data.cache.index import Index
from trainables.data.cache.store import digest_of
from trainables.data.labels.run_lengths import HISTOGRAM, RunLengths, read_run_lengths
from trainables.data.photos.decoding import read_preview
from trainables.data.photos.files import UnreadableImage
from trainables.parallel import map_with_progress

THUMBNAIL = 32
_KEPT_VALUES = 256
_KEPT_RUNS = 4_000_000  # A file with more is noise or a photo, and would swell the index.
# A file this fresh could change again within the same tick of a coarse file system's clock.
_SETTLED_NS = 2_000_000_000


@dataclass(frozen=True)
class HashedFile:
    """A file as it was when it was hashed."""

    path: Path
    digest: str
    stamp: str

    def confirm(self) -> None:
        """Raise if the file has changed since: its pixels would be stored under a wrong digest."""
        if _stamp(self.path, self.path.stat()) != self.stamp:
            raise UserError(f"{self.path} changed while it was being read. Run the command again.")


@dataclass(frozen=True)
class PhotoFacts:
    size: tuple[int, int]  # Upright height and width.
    orientation: int
    pixel_digest: str  # Equal for copies that differ only in metadata or lossless format.
    thumbnail: bytes


@dataclass(frozen=True)
class MaskFacts:
    size: tuple[int, int]
    orientation: int
    lossy: bool
    histogram: np.ndarray


def identify(paths: Sequence[Path], index: Index) -> dict[Path, HashedFile | str]:
    """Each file's digest, or why it cannot be opened. An unchanged file is not read."""
    found: dict[Path, HashedFile | str] = {}
    fresh = []
    for path in dict.fromkeys(paths):
        try:
            status = path.stat()
        except OSError as error:
            found[path] = f"cannot be opened ({error.strerror})."
            continue
        stamp = _stamp(path, status)
        if (known := index.get(f"file {stamp}")) is not None:
            found[path] = HashedFile(path, known.decode(), stamp)
        elif not path.is_file():
            found[path] = "is not a file."
        else:
            fresh.append((path, stamp, abs(time.time_ns() - status.st_mtime_ns) > _SETTLED_NS))

    def hashed(entry: tuple[Path, str, bool]) -> HashedFile | str:
        path, stamp, settled = entry
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        except OSError as error:
            return f"cannot be opened ({error.strerror})."
        if settled:
            index.put(f"file {stamp}", digest.encode())
        return HashedFile(path, digest, stamp)

    results = map_with_progress(hashed, fresh, "Hashing files")
    return found | {entry[0]: result for entry, result in zip(fresh, results, strict=True)}


def scan_photos(sources: Sequence[HashedFile], index: Index) -> dict[str, PhotoFacts | str]:
    """The facts of each digest, or why it cannot be decoded."""

    def scanned(source: HashedFile) -> bytes:
        photo = read_preview(source.path)
        pixels = hashlib.sha256(np.ascontiguousarray(photo.pixels.at_least(256)).data)
        head = [photo.size, photo.orientation, digest_of(photo.size, pixels.hexdigest())]
        grey = cv2.cvtColor(photo.pixels.coverage(THUMBNAIL), cv2.COLOR_RGB2GRAY)
        return _pack(head, grey.tobytes())

    return {
        digest: head
        if isinstance(head, str)
        else PhotoFacts(tuple(head[0]), head[1], head[2], body)
        for digest, (head, body) in _scan("photo", scanned, sources, index).items()
    }


def scan_masks(sources: Sequence[HashedFile], index: Index) -> dict[str, MaskFacts | str]:
    """The facts of each digest, or why it cannot be decoded. Its run lengths are kept."""

    def scanned(source: HashedFile) -> bytes:
        mask = mask_facts(run_lengths_of(source, index))
        return _pack([mask.size, mask.orientation, mask.lossy], mask.histogram.tobytes())

    return {
        digest: head
        if isinstance(head, str)
        else MaskFacts(tuple(head[0]), head[1], head[2], np.frombuffer(body, HISTOGRAM))
        for digest, (head, body) in _scan("mask", scanned, sources, index).items()
    }


def _scan(
    kind: str, scanned: Callable[[HashedFile], bytes], sources: Sequence[HashedFile], index: Index
) -> dict[str, tuple[list | str, bytes]]:
    """Each digest's entry in the index, which is made if it is missing."""
    entries = {source.digest: index.get(f"{kind} {source.digest}") for source in sources}
    fresh = list({s.digest: s for s in sources if entries[s.digest] is None}.values())

    def entry_of(source: HashedFile) -> bytes:
        try:
            entry = scanned(source)
        except UnreadableImage as error:
            entry = _pack(error.reason)
        source.confirm()
        index.put(f"{kind} {source.digest}", entry)
        return entry

    results = map_with_progress(entry_of, fresh, f"Decoding {kind}s")
    entries |= {source.digest: entry for source, entry in zip(fresh, results, strict=True)}
    return {digest: _unpack(entry or b"") for digest, entry in entries.items()}


def run_lengths_of(source: HashedFile, index: Index) -> RunLengths:
    if (packed := index.get(f"runs {source.digest}")) is not None:
        return RunLengths.from_bytes(packed)
    runs = read_run_lengths(source.path)
    source.confirm()
    if len(runs.which) <= _KEPT_RUNS:
        index.put(f"runs {source.digest}", runs.to_bytes())
    return runs


def mask_facts(runs: RunLengths) -> MaskFacts:
    histogram = runs.histogram()
    histogram = histogram[np.argsort(-histogram["pixels"], kind="stable")[:_KEPT_VALUES]]
    height, width = runs.shape
    size = (width, height) if runs.orientation >= 5 else (height, width)
    return MaskFacts(size, runs.orientation, runs.lossy, histogram)


def _stamp(path: Path, status: os.stat_result) -> str:
    """Changes with the file. The change time also shows an edit that restored the other time."""
    return digest_of(
        str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    )


def _pack(head: object, body: bytes = b"") -> bytes:
    return json.dumps(head).encode() + b"\n" + body


def _unpack(entry: bytes) -> tuple[list | str, bytes]:
    head, _, body = entry.partition(b"\n")
    return json.loads(head), body
