"""A digest inside a safetensors file, so that damage shows. The file stays plain safetensors.

It is the SHA-256 of the whole file, with zeros in the digest's own place.
"""

import hashlib
import json
import re
from pathlib import Path

from trainables.files import atomic_write

BLANK = {"sha256": "0" * 64}  # For the file's metadata. `write_with_digest` fills it in.
_FIELD = re.compile(rb'"sha256":"([0-9a-f]{64})"')
_LENGTH_BYTES = 8  # A safetensors file starts with the length of its JSON header.


def write_with_digest(path: Path, content: bytes) -> None:
    """`content` is a safetensors file with `BLANK` in its metadata."""
    field, view = _FIELD.search(content), memoryview(content)
    assert field, "The metadata has no place for the digest"
    digest = hashlib.sha256(content).hexdigest().encode()
    # Written by Python, so that a full disk is an OSError like any other.
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.writelines([view[: field.start(1)], digest, view[field.end(1) :]])


def is_intact(path: Path) -> bool:
    """Files of format 1 have no digest, so of those only the header and the length are checked."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_LENGTH_BYTES)
        head += file.read(min(int.from_bytes(head, "little"), size))
        if field := _FIELD.search(head):
            blank = hashlib.sha256(head.replace(field[1], BLANK["sha256"].encode(), 1))
            return hashlib.file_digest(file, lambda: blank).hexdigest() == field[1].decode()
    try:
        tensors = json.loads(head[_LENGTH_BYTES:])
        ends = [own["data_offsets"][1] for name, own in tensors.items() if name != "__metadata__"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return False
    return size == len(head) + max(ends, default=0)
