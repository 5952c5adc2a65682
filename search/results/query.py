"""SQL over the Parquet files of one run or several."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow as pa

from search.results.baselines import Baseline, read_baselines
from search.results.table_files import TABLES, open_table, read_table
from spaces.errors import UserError

VIEWS = (*TABLES, "baselines")
_SETTINGS: dict = {
    "autoinstall_known_extensions": False,  # It would download them.
    "temp_directory": "",  # It would write to ./.tmp, and let a query write there too.
}
_ONLY_READS = (
    "A query only reads, and only the run's views: give a SELECT, DESCRIBE or SUMMARIZE statement. "
    "To save its result, add --format csv and redirect the output."
)


def query(folders: Sequence[Path], sql: str) -> pa.Table:
    """The result of a user's `sql`. Each view has its file's columns, then `run`, the folder.

    DuckDB has no setting that lets it read a file but not write it. So it gets the tables in
    memory, and no access to files at all.
    """
    with duckdb.connect(config=_SETTINGS) as database:
        for view in _named_in(sql, VIEWS) or VIEWS:
            parts = []
            for number, folder in enumerate(folders):
                database.register(f"_{view}_{number}", _whole(folder, view))
                parts.append(f"SELECT *, {_literal(str(folder))} AS run FROM _{view}_{number}")
            database.execute(f"CREATE VIEW {view} AS {' UNION ALL BY NAME '.join(parts)}")
        database.execute(
            "SET python_enable_replacements = false; SET enable_external_access = false;"
            "SET lock_configuration = true"
        )
        try:
            result = database.sql(sql)
            if result is None:
                raise UserError(_ONLY_READS)
            table = result.to_arrow_table()
        except duckdb.PermissionException:
            raise UserError(_ONLY_READS) from None
        except duckdb.Error as error:
            raise UserError(f"{error}\nThe views are {', '.join(VIEWS)}.") from None
    return table.rename_columns(_distinct(table.column_names))


def _whole(folder: Path, view: str) -> pa.Table:
    if view != "baselines":
        return read_table(folder, view, ["image", "split"] if view == "images" else [])
    parts = [
        own.images.add_column(0, "baseline", pa.repeat(own.label.name, len(own.images)))
        for own in read_baselines(folder)
    ]
    none = pa.schema([(name, pa.string()) for name in ("baseline", "name", "split")]).empty_table()
    return pa.concat_tables([none, *parts], promote_options="default")


def scan(folder: Path, sql: str, baselines: Sequence[Baseline] = ()) -> pa.Table:
    """The result of our own `sql`, which reads just the columns and rows that it needs.

    The view `images` also has the rows of `baselines`, with their numbers for a `trial_id`.
    """
    with ExitStack() as held, duckdb.connect(config=_SETTINGS) as database:
        views = _named_in(sql + " split" * bool(baselines), TABLES)[::-1]  # `split` comes first.
        try:
            for view in views:
                # DuckDB opens a path several times, and a search may replace the file in between.
                source = f"/dev/fd/{held.enter_context(open_table(folder, view)).fileno()}"
                parts = [f"FROM read_parquet('{source}')"]
                for own in baselines if view == "images" else ():
                    database.register(f"_{-own.number}", own.images)
                    parts.append(
                        f"SELECT {own.number} AS trial_id, image, own.* EXCLUDE (name) "
                        f"FROM _{-own.number} AS own JOIN split USING (name)"
                    )
                database.execute(f"CREATE VIEW {view} AS {' UNION ALL BY NAME '.join(parts)}")
            return database.sql(sql).to_arrow_table()
        except (duckdb.Error, OSError):
            for view in views:
                read_table(folder, view)  # Names the file, if one is damaged.
            raise


def _named_in(sql: str, views: Sequence[str]) -> list[str]:
    return [view for view in views if re.search(rf"\b{view}\b", sql, re.IGNORECASE)]


def _distinct(names: list[str]) -> list[str]:
    """A join can repeat a name, and a row as a mapping would then lose a column."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def identifier(name: str) -> str:
    """A column's name as SQL. Users name their own metrics."""
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    # A view cannot take bound parameters.
    return "'" + text.replace("'", "''") + "'"
