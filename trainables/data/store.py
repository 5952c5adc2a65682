"""The cache's array files: named by what is in them, written row by row, never changed."""

import hashlib
import json
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from spaces.errors import UserError
from trainables.data.index import FOLDER, Index
from trainables.files import cache_folder, replacing

Shapes = Mapping[str, tuple[int, ...]]
_ABANDONED_SECONDS = 3600


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def array_name(kind: str, *contents: object) -> str:
    """A file name, relative to the cache folder, that changes with `contents`."""
    return f"{FOLDER}/{kind}-{digest_of(*contents)}.u8"


def photo_array(digests: Sequence[str], resolution: int) -> str:
    return array_name(f"photos-{resolution}", digests)


def is_whole(name: str, shape: tuple[int, ...]) -> bool:
    path = cache_folder() / name
    return path.is_file() and path.stat().st_size == math.prod(shape)


@contextmanager
def writing(shapes: Shapes) -> Iterator[Callable[[Iterable[np.ndarray]], None]]:
    """Yield a function that appends a row to each array. They appear when the block succeeds."""
    if shapes:
        _make_room(sum(map(math.prod, shapes.values())))
    with ExitStack() as stack:
        partials = [stack.enter_context(replacing(cache_folder() / name)) for name in shapes]
        files = [stack.enter_context(partial.open("wb")) for partial in partials]

        def append(rows: Iterable[np.ndarray]) -> None:
            for file, row in zip(files, rows, strict=True):
                file.write(np.ascontiguousarray(row).data)

        yield append


def _make_room(needed: int) -> None:
    folder = cache_folder() / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    for partial in folder.glob(".*.partial"):  # Left by a build that was killed.
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"The decoded data needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} "
            "GB free. Delete that folder, set SEGFRONT_CACHE to a larger disk, or search fewer or "
            "lower resolutions."
        )


def remember_squares(index: Index, digests: Sequence[str], resolution: int) -> None:
    """Note where each photo's square lies, for a later data set that shares the photo."""
    name = photo_array(digests, resolution)
    for row, digest in enumerate(digests):
        index.put(f"square {digest} {resolution}", json.dumps([name, row, len(digests)]).encode())


def known_square(index: Index, digest: str, resolution: int) -> np.ndarray | None:
    if (entry := index.get(f"square {digest} {resolution}")) is None:
        return None
    name, row, rows = json.loads(entry)
    size = resolution * resolution * 3
    if not is_whole(name, (rows, size)):
        return None
    return np.fromfile(cache_folder() / name, np.uint8, size, offset=row * size)
