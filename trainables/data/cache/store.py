"""The cache's array files: named by what is in them, never changed, evicted when unused."""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from spaces.errors import UserError
from trainables.data.cache.index import FOLDER
from trainables.files import atomic_write, cache_folder

Files = Mapping[str, int]  # The bytes of each file, by its name relative to the cache folder.

DEFAULT_LIMIT_GB = 20
SPARE_BYTES = 200e6  # Left free for the run folder, which may be on the same disk.
_ABANDONED_SECONDS = 3600


class NoRoom(UserError):
    """The disk cannot hold the arrays."""


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def array_name(kind: str, *contents: object) -> str:
    """A file name, relative to the cache folder, that changes with `contents`."""
    return f"{FOLDER}/{kind}-{digest_of(*contents)}.u8"


def is_whole(name: str, size: int) -> bool:
    path = cache_folder() / name
    return path.is_file() and path.stat().st_size == size


class Pins:
    """Keeps files from eviction, until it is closed or its process ends in whatever way."""

    def __init__(self) -> None:
        self._locked: dict[str, int] = {}

    def missing(self, files: Files) -> dict[str, int]:
        """Pin those of `files` that are in the cache, and return the others."""
        return {name: size for name, size in files.items() if not self._pin(name, size)}

    def close(self) -> None:
        while self._locked:
            os.close(self._locked.popitem()[1])

    __del__ = close

    def __reduce__(self) -> tuple[type["Pins"], tuple[()]]:
        """A copy holds nothing. In another process, it would close that one's files."""
        return Pins, ()

    def _pin(self, name: str, size: int) -> bool:
        try:
            descriptor = os.open(cache_folder() / name, os.O_RDONLY)
        except FileNotFoundError:
            return False
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if name in self._locked:
            os.close(self._locked[name])
        self._locked[name] = descriptor
        with suppress(PermissionError):  # Another user's file in a shared cache.
            os.utime(descriptor, ns=(time.time_ns(),) * 2)  # The longest unused is evicted first.
        status = os.fstat(descriptor)
        return status.st_nlink > 0 and status.st_size == size


@contextmanager
def writing(files: Files) -> Iterator[Callable[[Iterable[np.ndarray]], None]]:
    """Yield a function that appends a row to each file. They appear when the block succeeds."""
    make_room(sum(files.values()))
    with ExitStack() as stack:
        partials = [stack.enter_context(atomic_write(cache_folder() / name)) for name in files]
        opened = [stack.enter_context(partial.open("wb")) for partial in partials]

        def append(rows: Iterable[np.ndarray]) -> None:
            for file, row in zip(opened, rows, strict=True):
                file.write(np.ascontiguousarray(row).data)

        yield append
        assert [file.tell() for file in opened] == list(files.values()), f"Wrong rows for {files}"


def limit_bytes() -> float:
    """The size past which arrays that no run is using are evicted."""
    text = os.environ.get("SEGFRONT_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if (limit := float(text)) >= 0:
            return limit * 1e9
    raise UserError(f"SEGFRONT_CACHE_GB is '{text}'. Set it to a number of gigabytes, such as 50.")


def room_bytes() -> float:
    """How much the cache's disk could hold if every array were evicted."""
    return _free_bytes() + sum(status.st_size for status in _arrays().values())


def make_room(needed: int) -> None:
    evict(needed)
    check_room(needed, _free_bytes())


def evict(needed: int = 0) -> None:
    """Delete unpinned arrays until `needed` more bytes fit the cache's limit and the disk."""
    for partial in cache_folder().glob("data-*/.*.partial"):  # Left by a build that was killed.
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
    if needed <= room_bytes():  # Otherwise evicting would lose them for nothing.
        arrays = _arrays()
        held = sum(status.st_size for status in arrays.values())
        excess = needed - min(limit_bytes() - held, _free_bytes())
        for path in sorted(arrays, key=lambda path: arrays[path].st_mtime_ns):
            if excess > 0 and _deleted(path):
                excess -= arrays[path].st_size


def check_room(needed: int, free: float) -> None:
    if needed > free:
        raise NoRoom(
            f"The decoded data needs {needed / 1e9:.1f} GB in {cache_folder()}, which has "
            f"{max(free, 0) / 1e9:.1f} GB free. Set SEGFRONT_CACHE to a larger disk, or search "
            "lower scales or resolutions."
        )


def _free_bytes() -> float:
    cache_folder().mkdir(parents=True, exist_ok=True)
    return shutil.disk_usage(cache_folder()).free - SPARE_BYTES


def _arrays() -> dict[Path, os.stat_result]:
    """Those of earlier versions too."""
    found = {}
    for path in (*cache_folder().glob("data-*/*.u8"), *cache_folder().glob("skeletons/*.npy")):
        with suppress(FileNotFoundError):
            found[path] = path.stat()
    return found


def _deleted(path: Path) -> bool:
    try:
        with path.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
    except (BlockingIOError, FileNotFoundError, PermissionError):
        return False
    return True
