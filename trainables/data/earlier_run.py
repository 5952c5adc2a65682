"""The data of a run that version 0.1 began, whose rules for finding and reading it were others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spaces.data_options import DataOptions, value_names
from trainables.data.discovery.manifest import read_manifest
from trainables.data.labels.reading import MaskReading
from trainables.data.labels.values import ALL, NONE
from trainables.data.pairs import FIRST_RELEASE, Diagnostics, Pair, shared_length
from trainables.data.photos.files import list_files


@dataclass(frozen=True)
class EarlierRun:
    reading: MaskReading
    rows: Sequence[Mapping[str, Any]]  # Of its split.parquet; none if that is lost.

    def is_read_by(self, options: DataOptions) -> bool:
        """Whether the options ask for nothing but its reading."""
        return (
            value_names(options.foreground) in ((), self.reading.foreground or (ALL,))
            and value_names(options.ignore) in ((), self.reading.ignore or (NONE,))
            and options.intensity is None
        )

    def pairs(self, options: DataOptions) -> list[Pair]:
        """Those of its pairs that are among the options' files, which may have moved."""
        roots = (options.data or options.images, options.data or options.masks)
        if options.data and options.data.is_file():
            photos, truths = (path and path.resolve() for path in (options.images, options.masks))
            listed = read_manifest(options.data.resolve(), photos, truths, Diagnostics())
            files = [[pair.image for pair in listed], [pair.mask for pair in listed]]
        else:
            files = [list_files(root.resolve()) for root in roots if root]
        images, masks = (
            _moved([Path(row[column]) for row in self.rows], present)
            for column, present in zip(("image", "mask"), files, strict=True)
        )
        return [
            Pair(
                row["name"],
                image,
                mask,
                row["split"],
                row["stratum"] or "",
                row["group"] or "",
                form=FIRST_RELEASE,
            )
            for row, image, mask in zip(self.rows, images, masks, strict=True)
            if image and mask
        ]


def _moved(stored: list[Path], present: list[Path]) -> list[Path | None]:
    """Each stored path as it is now, if all were moved as the first was."""
    depth = shared_length([path.parts[:-1] for path in stored])
    end = stored[0].parts[depth:]
    fitting = [path.parts for path in present if path.parts[-len(end) :] == end]
    if not fitting:
        return [None] * len(stored)
    found = max(fitting, key=lambda parts: shared_length([parts[::-1], stored[0].parts[::-1]]))
    moved = (Path(*found[: -len(end)], *path.parts[depth:]) for path in stored)
    return [path if path.is_file() else None for path in moved]
