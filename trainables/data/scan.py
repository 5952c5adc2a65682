"""Reading each file once for all that the checks need, and remembering it by content."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from spaces.errors import UserError
from trainables.data.cache.index import Index
from trainables.data.cache.store import digest_of
from trainables.data.labels.histogram import MaskFacts, mask_facts
from trainables.data.labels.mask_files import read_run_lengths
from trainables.data.labels.run_lengths import HISTOGRAM, RunLengths
from trainables.data.pairs import PLAIN, MaskForm
from trainables.data.photos.decoding import read_preview
from trainables.data.photos.intensity import Extent
from trainables.data.photos.resize import shrink
from trainables.data.text_files import UnreadableFile
from trainables.parallel import map_with_progress

THUMBNAIL = 16
_KEPT_RUNS = 4_000_000  # A file with more is noise or a photo, and would swell the index.
# A file this fresh could change again within the same tick of a coarse file system's clock.
_SETTLED_NS = 2_000_000_000

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class HashedFile:
    """A file as it was when it was hashed."""

    path: Path
    digest: str
    stamp: str
    form: MaskForm = PLAIN  # Of a mask, as are the further files that it is joined from.
    parts: tuple["HashedFile", ...] = ()

    @property
    def key(self) -> str:
        """In the index. A run of version 0.1 decodes the same file in another way."""
        return f"{self.digest} pillow" if self.form.kind == "pillow" else self.digest

    def confirm(self) -> None:
        """Raise if the file has changed since: its pixels would be stored under a wrong digest."""
        if _stamp(self.path, self.path.stat()) != self.stamp:
            raise UserError(f"{self.path} changed while it was being read. Run the command again.")
        for part in self.parts:
            part.confirm()


@dataclass(frozen=True)
class PhotoFacts:
    size: tuple[int, int]  # Upright height and width.
    orientation: int
    pixel_digest: str  # Equal for copies that differ only in metadata or lossless format.
    thumbnail: bytes  # Grey levels, as float32.
    extent: Extent | None = None
    unused_bands: int = 0


def mask_file(file: HashedFile, form: MaskForm, parts: Sequence[HashedFile] = ()) -> HashedFile:
    """`file` as a mask of this form, with a digest of all that decides its pixels."""
    if form is PLAIN or form.kind == "pillow":
        return file if form is PLAIN else replace(file, form=form)
    digest = digest_of([each.digest for each in (file, *parts)], replace(form, parts=()).to_json())
    return replace(file, digest=digest, form=form, parts=tuple(parts))


def identify(paths: Sequence[Path], index: Index) -> dict[Path, HashedFile | str]:
    """Each file's digest, or why it cannot be opened. An unchanged file is not read."""
    found: dict[Path, HashedFile | str] = {}
    fresh, stamped = [], []
    for path in dict.fromkeys(paths):
        try:
            status = path.stat()
        except OSError as error:
            found[path] = f"cannot be opened ({error.strerror})."
        else:
            stamped.append((path, _stamp(path, status), status.st_mtime_ns))
    digests = index.get_all(f"file {stamp}" for _, stamp, _ in stamped)
    for path, stamp, changed in stamped:
        if (known := digests.get(f"file {stamp}")) is not None:
            found[path] = HashedFile(path, known.decode(), stamp)
        elif not path.is_file():
            found[path] = "is not a file."
        else:
            fresh.append((path, stamp, abs(time.time_ns() - changed) > _SETTLED_NS))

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
        pixels = np.ascontiguousarray(photo.pixels.at_least(256))
        digest = digest_of(photo.size, photo.extent, hashlib.sha256(pixels.data).hexdigest())
        # Rounded to 8 bits, little would be left of an even surface such as marble.
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        grey = shrink(grey, THUMBNAIL, THUMBNAIL)
        head = [photo.size, photo.orientation, digest, photo.extent, photo.unused_bands]
        return _pack(head, grey.tobytes())

    def facts(head: list, body: bytes) -> PhotoFacts:
        size, orientation, digest, extent, unused = head
        return PhotoFacts(
            tuple(size), orientation, digest, body, extent and Extent(*extent), unused
        )

    return _scan("photo", scanned, facts, sources, index)


def scan_masks(sources: Sequence[HashedFile], index: Index) -> dict[str, MaskFacts | str]:
    """The facts of each digest, or why it cannot be decoded. Its run lengths are kept."""

    def scanned(source: HashedFile) -> bytes:
        mask = mask_facts(_decoded(source, index))
        head = [mask.size, mask.orientation, mask.lossy, mask.labels, mask.remarks]
        return _pack(head, mask.histogram.tobytes())

    def facts(head: list, body: bytes) -> MaskFacts:
        size, orientation, lossy, labels, remarks = head
        histogram = np.frombuffer(body, HISTOGRAM)
        return MaskFacts(tuple(size), orientation, lossy, histogram, tuple(labels), tuple(remarks))

    return _scan("mask", scanned, facts, sources, index)


def _scan(
    kind: str,
    scanned: Callable[[HashedFile], bytes],
    facts: Callable[[list, bytes], Facts],
    sources: Sequence[HashedFile],
    index: Index,
) -> dict[str, Facts | str]:
    """Each digest's facts from its entry in the index, which is made if it is missing."""
    known = index.get_all(f"{kind} {source.key}" for source in sources)
    entries = {source.digest: known.get(f"{kind} {source.key}") for source in sources}
    fresh = list({s.digest: s for s in sources if entries[s.digest] is None}.values())

    def entry_of(source: HashedFile) -> bytes:
        try:
            entry = scanned(source)
        except UnreadableFile as error:
            entry = _pack(error.reason)
        source.confirm()
        index.put(f"{kind} {source.key}", entry)
        return entry

    results = map_with_progress(entry_of, fresh, f"Decoding {kind}s")
    entries |= {source.digest: entry for source, entry in zip(fresh, results, strict=True)}
    unpacked = ((digest, *_unpack(entry or b"")) for digest, entry in entries.items())
    return {
        digest: head if isinstance(head, str) else facts(head, body)
        for digest, head, body in unpacked
    }


def run_lengths_of(source: HashedFile, index: Index) -> RunLengths:
    packed = index.get(f"runs {source.key}")
    return _decoded(source, index) if packed is None else RunLengths.from_bytes(packed)


def _decoded(source: HashedFile, index: Index) -> RunLengths:
    runs = read_run_lengths(source.path, source.form)
    source.confirm()
    if len(runs.which) <= _KEPT_RUNS:
        index.put(f"runs {source.key}", runs.to_bytes())
    return runs


def _stamp(path: Path, status: os.stat_result) -> str:
    """Changes with the file. The change time also shows an edit that restored the other time."""
    facts = f"{path}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return hashlib.sha256(os.fsencode(facts)).hexdigest()[:32]


def _pack(head: object, body: bytes = b"") -> bytes:
    return json.dumps(head).encode() + b"\n" + body


def _unpack(entry: bytes) -> tuple[list | str, bytes]:
    head, _, body = entry.partition(b"\n")
    return json.loads(head.decode()), body
