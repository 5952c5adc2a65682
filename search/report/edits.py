"""Which of a run's photos and masks have changed since it scored them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from search.results.folder import Run
from trainables.data.cache.index import open_index
from trainables.data.cache.store import digest_of
from trainables.data.pairs import MaskForm
from trainables.data.scan import HashedFile, identify, mask_file


def edited_pairs(run: Run, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names of those `rows` of the split whose files can be read, and are others by now."""
    stored = run.digests()
    forms = [(row, MaskForm.from_json(row["mask_form"])) for row in rows if row["name"] in stored]
    if not forms:
        return []
    paths = [
        [Path(path) for path in (row["image"], row["mask"], *form.parts)] for row, form in forms
    ]
    with open_index() as index:
        files = identify([path for own in paths for path in own], index)
    edited = []
    for (row, form), own in zip(forms, paths, strict=True):
        hashed = [file for path in own if isinstance(file := files[path], HashedFile)]
        if len(hashed) == len(own):
            image, mask, *parts = hashed
            if digest_of(image.digest, mask_file(mask, form, parts).digest) != stored[row["name"]]:
                edited.append(row["name"])
    return edited
