"""Which of a run's photos and masks have changed since it scored them."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from search.results.folder import Run
from trainables.data.cache.index import open_index
from trainables.data.cache.store import digest_of
from trainables.data.pairs import MaskForm
from trainables.data.scan import HashedFile, identify, mask_file


def edited_pairs(run: Run, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names of those `rows` of the split whose files can be read, and are others by now."""
    stored = _stored_digests(run.path)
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


def _stored_digests(folder: Path) -> dict[str, str]:
    """By name; none where the results were copied without the study. Optuna is slow to load."""
    try:
        address = f"{(folder / 'study.db').absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, timeout=60, uri=True)) as database:
            sql = "SELECT value_json FROM study_user_attributes WHERE key = 'contents'"
            texts = [text for (text,) in database.execute(sql)]
        return {name: own[0] for text in texts for name, own in json.loads(text).items()}
    except (sqlite3.DatabaseError, ValueError):
        return {}
