"""`segfront status`: how a search stands."""

from collections import Counter
from pathlib import Path

import click

from search.cli.output import format_option, print_record, print_rows


@click.command("status")
@click.argument("run", type=click.Path(path_type=Path))
@format_option
def command(run: Path, output_format: str) -> None:
    """Show a run's progress, also while it is going."""
    from search.results.folder import load_run
    from search.results.status import duration, is_running, read_status

    opened, status, running = load_run(run), read_status(run), is_running(run)
    counts = Counter(opened.trials["status"].to_pylist())
    record = {
        "state": "running" if running else "finished" if status.finished else "interrupted",
        "trials": len(opened.trials),
        "trials_wanted": status.trials_wanted,
        **{name: counts[name] for name in ("running", "completed", "stopped", "failed")},
        "front": len(opened.pareto),
        "seconds": status.seconds,
        "seconds_left": None if status.finished else status.seconds_left,
        "waiting_for": status.waiting_for if running else None,
    }
    training = status.training if running else []
    if output_format != "table":
        print_record(
            record | ({"training": training} if output_format == "json" else {}), output_format
        )
        return
    for key, label in (("seconds", "time"), ("seconds_left", "time_left")):
        seconds = record.pop(key)
        record[label] = duration(seconds) if isinstance(seconds, int | float) else None
    print_record({key: value for key, value in record.items() if value is not None}, "table")
    errors = Counter(opened.trials["error"].drop_null().to_pylist())
    for rows in (training, [{"failed": n, "error": error} for error, n in errors.most_common(5)]):
        if rows:
            click.echo()
            print_rows(rows, "table")
