"""SQL over the Parquet files of one run or several."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from search.results.formats import added_columns
from spaces.errors import UserError

VIEWS = ("trials", "pareto", "epochs", "images", "split")


def query(folders: Sequence[Path], sql: str, views: Sequence[str] = VIEWS) -> pa.Table:
    """The result of `sql`. Each view has its file's columns, then `run`, the folder."""
    # DuckDB would otherwise download extensions, and read Python variables as tables.
    config: dict = {"autoinstall_known_extensions": False}
    with ExitStack() as held, duckdb.connect(config=config) as database:
        database.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
        try:
            _refuse_writing(sql, database.extract_statements(sql))
            for view in views:
                files = (_select(folder, view, held) for folder in folders)
                database.execute(f"CREATE VIEW {view} AS {' UNION ALL BY NAME '.join(files)}")
            table = database.sql(sql).to_arrow_table()
        except (duckdb.Error, pa.ArrowInvalid) as error:
            raise UserError(f"{error}\nThe views are {', '.join(views)}.") from None
    return table.rename_columns(_distinct(table.column_names))


def _distinct(names: list[str]) -> list[str]:
    """A join can repeat a name, and a row as a mapping would then lose a column."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def _refuse_writing(sql: str, statements: list[duckdb.Statement]) -> None:
    """COPY, EXPORT and ATTACH could overwrite a run's files. CREATE stays in memory."""
    # A PIVOT parses as MULTI, and a COPY inside a WITH clause as SELECT.
    kinds = [statement.type.name.replace("MULTI", "SELECT") for statement in statements]
    copies = re.search(r"\bAS\s*(?:(?:NOT\s+)?MATERIALIZED\s*)?\(\s*COPY\s", sql, re.IGNORECASE)
    if copies or kinds[-1:] != ["SELECT"] or not {"SELECT", "CREATE"}.issuperset(kinds):
        raise UserError(
            "A query only reads: give a SELECT, DESCRIBE or SUMMARIZE statement. "
            "To save its result, add --format csv and redirect the output."
        )


def _select(folder: Path, view: str, held: ExitStack) -> str:
    # DuckDB opens a path several times, and a running search may replace the file in between.
    file = held.enter_context((folder / f"{view}.parquet").open("rb"))
    source = f"read_parquet('/dev/fd/{file.fileno()}')"
    present = pq.read_schema(file).names if added_columns(view) else []
    nulls = "".join(
        f"NULL::{kind} AS {name}, "
        for name, kind in added_columns(view).items()
        if name not in present
    )
    return f"SELECT *, {nulls}{_literal(str(folder))} AS run FROM {source}"


def identifier(name: str) -> str:
    """A column's name as SQL. Users name their own metrics."""
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    # A view cannot take bound parameters.
    return "'" + text.replace("'", "''") + "'"
