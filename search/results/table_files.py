"""Reading a run's Parquet files, with one message for any kind of damage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from search.results.formats import migrated
from spaces.errors import UserError, cause_of

TABLES = ("trials", "pareto", "epochs", "images", "split")


@contextmanager
def open_table(folder: Path, name: str) -> Iterator[BinaryIO]:
    """An open file stays as it is when a running search replaces the table."""
    path = folder / f"{name}.parquet"
    try:
        with path.open("rb") as file:
            yield file
    except PermissionError:
        raise
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(
            f"{path} is missing or damaged ({cause_of(error)}). Copy it again, or repeat the run's "
            "command, which writes it anew from study.db."
        ) from None


def read_table(folder: Path, name: str, as_dictionary: Sequence[str] = ()) -> pa.Table:
    """The table in today's format. Columns of repeated text are read faster `as_dictionary`."""
    with open_table(folder, name) as file:
        reader = pq.ParquetFile(
            file, page_checksum_verification=True, read_dictionary=list(as_dictionary)
        )
        return migrated(name, reader.read())
