"""What the user sees during a search: a live panel on a terminal, plain lines elsewhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from search.results.naming import input_title, plain, score_text
from search.results.status import Status, duration
from search.scheduling.trials import Trial
from search.terminal import Row, cell_text, is_numeric, printable, printable_lines
from spaces.catalog.metrics import COSTS

MOST_ROWS = 10


class ProgressView:
    def __init__(self, stream: TextIO, quiet: bool) -> None:
        # A Jupyter kernel asks for colours as a terminal does, but cannot redraw a panel.
        self._console = Console(
            file=stream,
            quiet=quiet,
            highlight=False,
            soft_wrap=True,
            force_jupyter=False,
            force_terminal=stream.isatty(),
        )
        self._live: Live | None = None
        self._waiting_for: str | None = None

    def say(self, message: str) -> None:
        self._console.print(Text(printable_lines(message)))

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        options = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
        with Live(console=self._console, transient=True, **options) as self._live:  # type: ignore[arg-type]
            yield
        self._live = None

    def announce(self, trial: Trial, objectives: Sequence[str], seconds: float) -> None:
        """One line for a trial that has ended, or, without a panel, saved its work."""
        progress = trial.progress
        if self._live and not trial.state.is_finished:
            return
        state = f"{trial.state.status} at" if trial.state.is_finished else "at"
        line = f"{duration(seconds)}  trial {trial.trial_id} ({model_name(trial)}) "
        if trial.origin and progress.steps is not None:
            line += f"{trial.state.status} after {progress.steps} steps"
            line += "" if trial.origin.parent is None else f" from trial {trial.origin.parent}"
        else:
            line += f"{state} epoch {progress.trained}"
        if progress.error:
            line += f": {progress.error}"
        elif progress.rungs and progress.rungs[-1]["epoch"] == progress.trained:
            values = zip(objectives, progress.rungs[-1]["values"], strict=True)
            line += ": " + ", ".join(
                f"{name} {plain(value) if name in COSTS else score_text(value)}"
                for name, value in values
                if value is not None
            )
        self.say(line)

    def show(
        self, status: Status, counts: Counter[str], front: Sequence[Mapping[str, Any]]
    ) -> None:
        if status.waiting_for and status.waiting_for != self._waiting_for:
            self.say(f"Waiting for the cluster: {status.waiting_for}.")
        self._waiting_for = status.waiting_for
        if not self._live:
            return
        wanted = f" of {status.trials_wanted}" if status.trials_wanted else ""
        ended = ", ".join(f"{counts[name]} {name}" for name in ("completed", "stopped", "failed"))
        left = (
            "" if status.seconds_left is None else f", about {duration(status.seconds_left)} left"
        )
        headline = f"\n{duration(status.seconds)}{left}.  {counts.total()}{wanted} trials: {ended}"
        parts: list[RenderableType] = [Text(headline, style="bold")]
        for title, rows in (("Training", status.training), ("The front so far", front)):
            if rows:
                more = f" ({MOST_ROWS} of {len(rows)})" if len(rows) > MOST_ROWS else ""
                shown = (
                    [rows[i * len(rows) // MOST_ROWS] for i in range(MOST_ROWS)] if more else rows
                )
                parts += [Text(f"\n{title}{more}", style="cyan"), _table(shown)]
        self._live.update(Group(*parts), refresh=True)


def model_name(trial: Trial) -> str:
    params = trial.params
    width = f"x{params['decoder_width']:g}" if params.get("decoder_width", 1) != 1 else None
    parts = (params["head"], width, params.get("backbone"), input_title(params))
    return " ".join(part for part in parts if part)


def _table(rows: Sequence[Row]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in rows[0]:
        justify = "right" if is_numeric(rows, column) else "left"
        table.add_column(Text(printable(column)), justify=justify)  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(cell_text(value)) for value in row.values()))
    return table
