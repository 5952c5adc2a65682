"""The run folder's format, and reading the tables of earlier formats as today's."""

import pyarrow as pa

FORMAT_VERSION = 2

# Format 2 added these. A trial of format 1 has none of them.
NEW_COLUMNS = {
    "scale": pa.float64(),
    "crop": pa.int64(),
    "depth": pa.int64(),
    "steps": pa.int64(),
    "increment": pa.int64(),
    "parent": pa.int64(),
    "inherited_steps": pa.int64(),
    "threshold": pa.float64(),
    "rotate": pa.bool_(),
    "validation_seconds": pa.float64(),
    "reason": pa.string(),
}


def migrated(name: str, table: pa.Table) -> pa.Table:
    added = {"trials": NEW_COLUMNS, "pareto": NEW_COLUMNS, "split": {"mask_form": pa.string()}}
    for column, kind in added.get(name, {}).items():
        if column not in table.column_names:
            table = table.append_column(column, pa.nulls(len(table), kind))
    return table
