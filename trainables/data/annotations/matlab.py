"""A mask in a .mat file: a plain array, or one inside structs and cells as in Berkeley's format."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from spaces.errors import cause_of
from spaces.names import spelling
from trainables.data.pairs import excerpt
from trainables.data.photos.files import MAX_PIXELS, TOO_LARGE
from trainables.data.text_files import UnreadableFile, check_bytes

MAX_BYTES = 1_000_000_000  # Unpacked.
_TOO_MUCH = f"unpacks to more than {MAX_BYTES // 10**6:,} MB, the limit. Save the mask alone."
_MASK_NAMES = ("segmentation", "mask", "groundtruth", "gt", "label", "labels", "bw")
_HEADER_BYTES, _COMPRESSED = 128, 15


def read_mat(path: Path, wanted: str) -> tuple[np.ndarray, str, str]:
    """The array named `wanted`, or else the plain choice; its name; and a remark on the choice."""
    check_bytes(path, MAX_BYTES)
    try:
        found = [(name, array) for name, array in _arrays(path) if _is_image(array)]
    except (UnreadableFile, MemoryError):
        raise
    except Exception as error:  # SciPy and h5py raise whatever the damage leads to.
        reason = f"is cut off, or is no MATLAB file ({cause_of(error)}). Copy or save it again."
        raise UnreadableFile(path, reason) from None
    names = list(dict.fromkeys(name for name, _ in found))
    if not names:
        raise UnreadableFile(path, "holds no two-dimensional array of numbers.")
    fitting = [
        name for name in names if spelling(name) in ((spelling(wanted),) if wanted else _MASK_NAMES)
    ]
    if not wanted and len(names) == 1:
        fitting = names
    if len(fitting) != 1:
        raise UnreadableFile(
            path, f"holds the arrays {excerpt(names)}. Name the mask's with --mask-name."
        )
    name = fitting[0]
    first, *others = (array for each, array in found if each == name)
    if first.shape[0] * first.shape[1] > MAX_PIXELS:
        raise UnreadableFile(path, TOO_LARGE)
    remark = ""
    if len(found) > 1:
        remark = f"The mask is {'the first' if others else 'the'} array named {name}"
        if len(names) > 1:
            remark += f", not {excerpt(each for each in names if each != name)} (--mask-name)"
    return first if isinstance(first, np.ndarray) else first.toarray(), name, remark


def _is_image(array: Any) -> bool:
    return len(array.shape) == 2 and min(array.shape) > 1 and array.dtype.kind in "buif"


def _arrays(path: Path) -> list[tuple[str, Any]]:
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):  # Version 7.3.
        with h5py.File(path, "r") as file:
            sets: list[Any] = []
            file.visititems(lambda _, item: sets.append(item) if hasattr(item, "dtype") else None)
            if sum(item.nbytes for item in sets) > MAX_BYTES:
                raise UnreadableFile(path, _TOO_MUCH)
            return [(item.name.rpartition("/")[2], item[()].T) for item in sets if _is_image(item)]
    with path.open("rb") as stream:
        if sum(_unpacked_sizes(stream)) > MAX_BYTES:
            raise UnreadableFile(path, _TOO_MUCH)
        stream.seek(0)
        return list(_leaves("", loadmat(stream, simplify_cells=True)))


def _unpacked_sizes(stream: IO[bytes]) -> Iterator[int]:
    """What each variable says of its size. SciPy tells only a struct's shape, and has no limit."""
    order = {b"IM": "<", b"MI": ">"}.get(stream.read(_HEADER_BYTES)[-2:])
    while order and len(tag := stream.read(8)) == 8:
        kind, length = struct.unpack(f"{order}II", tag)
        end = stream.tell() + length
        if kind == _COMPRESSED:
            inner = zlib.decompressobj().decompress(stream.read(1024), 8)
            length = struct.unpack(f"{order}II", inner)[1]
        yield length
        stream.seek(end)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        for item in value if isinstance(value, list) else value.flat:
            yield from _leaves(name, item)
    elif hasattr(value, "shape"):
        yield name, value
