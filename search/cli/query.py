"""`segfront query`: SQL over runs."""

from pathlib import Path

import click

from search.cli.output import format_option, print_rows


@click.command("query")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.argument("sql")
@format_option
def command(runs: tuple[Path, ...], sql: str, output_format: str) -> None:
    """Run DuckDB SQL over one run or several.

    The views are trials, pareto, epochs, images, split and baselines. Their column `run` tells
    several runs apart. "DESCRIBE trials" lists a view's columns.
    """
    import pyarrow as pa

    from search.results.folder import load_run
    from search.results.query import query

    table = query([load_run(run).path for run in dict.fromkeys(runs)], sql)
    rows = table.to_pylist()
    # A sum of integers and a literal such as 0.5 are decimals, which JSON would print as text.
    for column in table.schema:
        if pa.types.is_decimal(column.type):
            number = float if column.type.scale else int
            for row in rows:
                row[column.name] = None if row[column.name] is None else number(row[column.name])
    print_rows(rows, output_format, table.column_names)
