"""Refusing to resume from a damaged run folder, before anything in it is changed."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from search.results.columns import completed
from search.results.table_files import read_table
from search.store.study import StudyStore
from spaces.errors import UserError
from trainables.digests import is_intact

UNTOUCHED = "Nothing was changed."


def check_intact(folder: Path) -> None:
    """Tables and the status are written anew from the study, so they may be in any state."""
    _check_study(folder)
    losses = {
        "models": "the trial then keeps its scores, without weights",
        "checkpoints": "the trial then starts again",
    }
    for path in StudyStore.weight_files(folder):
        with suppress(FileNotFoundError):  # A search that is running deletes them.
            if not is_intact(path):
                raise UserError(
                    f"{path} is damaged. {UNTOUCHED} Copy it again, or delete it: "
                    f"{losses[path.parent.name]}."
                )


def _check_study(folder: Path) -> None:
    path = folder / "study.db"

    def refusal(fault: str) -> UserError:
        return UserError(
            f"{path} {fault}, so the run cannot be resumed. {UNTOUCHED} Copy it again, or choose "
            "another --out. `front`, `pick`, `predict` and --warm-start work without it."
        )

    # Before the study is read, since a search that is running writes the tables after it.
    reported = _completed_in_tables(folder)
    if not path.exists():
        if any(folder.glob("*.parquet")) or StudyStore.weight_files(folder):
            raise refusal("is missing")
        return
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            # SQLite takes an empty file for a new database.
            database.execute("SELECT count(*) FROM trials")
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        store = StudyStore(folder)  # SQLite does not notice damage inside a value.
    except (sqlite3.DatabaseError, ValueError, LookupError) as error:
        raise refusal("is empty, cut off or damaged") from error
    if lacking := reported - {trial.trial_id for trial in store.trials if trial.final}:
        raise refusal(f"is older than the results beside it: it lacks trial {min(lacking)}")


def _completed_in_tables(folder: Path) -> set[int]:
    with suppress(UserError):
        return set(completed(read_table(folder, "trials"))["trial_id"].to_pylist())
    return set()
