"""Moving between Arrow and NumPy without pandas.

`to_numpy`, `pa.array` and `Table.take` on a list each import pandas when it is installed, which
takes as long as the rest of `segfront front`.
"""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pyarrow as pa

from spaces.candidate import Candidate


def numbers(table: pa.Table, column: str) -> np.ndarray:
    """A column as floats, with NaN for null."""
    return np.array(table[column].to_pylist(), dtype=float)


def dense(column: pa.ChunkedArray) -> np.ndarray:
    """A long numeric column that has no nulls, in its own type."""
    chunks = [np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)]
    return np.concatenate(chunks) if chunks else np.zeros(0, np.int64)


def rows_at(table: pa.Table, positions: np.ndarray | Sequence[int]) -> pa.Table:
    indices = np.ascontiguousarray(positions, dtype=np.int64)
    buffers = [None, pa.py_buffer(indices)]
    return table.take(pa.Array.from_buffers(pa.int64(), len(indices), buffers))


def rows_where(table: pa.Table, keep: np.ndarray | Sequence[bool]) -> pa.Table:
    return rows_at(table, np.flatnonzero(keep))


def completed(trials: pa.Table) -> pa.Table:
    return rows_where(trials, [status == "completed" for status in trials["status"].to_pylist()])


def varying_keys(trials: pa.Table) -> list[str]:
    """The space keys that take more than one value in `trials`, nulls aside."""
    keys = (key.name for key in fields(Candidate) if key.name in trials.column_names)
    return [key for key in keys if len(trials[key].drop_null().unique()) > 1]


def model_keys(trials: pa.Table) -> list[str]:
    """The keys that name the models in `trials`, without those that none of them has."""
    keys = ("backbone", "resolution", "scale", "depth")
    return ["head", *(key for key in keys if trials[key].null_count < len(trials))]
