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
from trainables.data.scan import HashedFile, identify


def edited_pairs(run: Run, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names of those `rows` of the split whose files can be read, and are others by now."""
    stored = _stored_digests(run.path)
    pairs = {row["name"]: (Path(row["image"]), Path(row["mask"])) for row in rows}
    pairs = {name: pair for name, pair in pairs.items() if name in stored}
    if not pairs:
        return []
    with open_index() as index:
        files = identify([path for pair in pairs.values() for path in pair], index)
    digests = {path: own.digest for path, own in files.items() if isinstance(own, HashedFile)}
    return [
        name
        for name, pair in pairs.items()
        if set(pair) <= digests.keys() and digest_of(*map(digests.get, pair)) != stored[name]
    ]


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
