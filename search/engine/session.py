"""One start of a search, from the options to the report."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import optuna

from search.engine import run_folder
from search.engine.brief import Brief, fetch_pretrained, prepare
from search.engine.capacity import Nodes, Sizing
from search.engine.interrupts import interruptible
from search.engine.launcher import connected, usable_cpus
from search.engine.ledger import Ledger
from search.engine.monitor import Monitor
from search.engine.planner import Clock, Planner
from search.engine.request import read_request
from search.engine.view import View
from search.execution.hardware import local_gpus
from search.results.folder import Run, load_run
from spaces.errors import SegfrontError, UserError
from spaces.settings import Settings
from trainables.files import cache_folder
from trainables.plugins import ADDED
from trainables.training.work import Outcome, Rung, Task

StandIn = Callable[[Task, Rung], Outcome]
RESUME = "Everything that was saved is kept; the same command resumes the run."


def run(
    data: str | PathLike[str] | None = None,
    *,
    space: str | PathLike[str] | None = None,
    objective: str | list[str] | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    max_gflops: float | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Search, or resume the search in `out`, and return its results.

    Every flag of `segfront run` is a keyword of the same name. `time` is in seconds, or a text
    such as "90m". A mistake in the options or the data raises `UserError`.
    """
    options |= {"data": data, "space": space, "objective": objective, "trials": trials}
    options |= {"time": time, "max_gflops": max_gflops, "out": out}
    return search(options, View(sys.stderr, quiet))


def search(options: dict[str, Any], view: View, stand_in: StandIn | None = None) -> Run:
    started = time.monotonic()
    with ExitStack() as stack:
        check_interrupt = stack.enter_context(interruptible())
        stack.enter_context(_quiet_optuna())
        request = read_request(options)
        _check_this_machine(request.settings)
        folder = request.out
        run_folder.check_usable(folder)
        brief = prepare(run_folder.as_begun(request), view.say)
        stack.callback(brief.cache.close)
        stack.enter_context(run_folder.locked(folder))
        ledger = _open_ledger(brief)
        clock = Clock(started, ledger.study.user_attrs.get("seconds", 0.0), brief.settings.time)
        monitor = Monitor(brief, ledger, clock, view)
        brief = fetch_pretrained(brief, view.say)
        resuming = f"Resuming after {len(ledger.trials)} trials" if ledger.trials else "Searching"
        view.say(f"{resuming} for the front of {', '.join(brief.objectives)}, in {folder}.")
        try:
            with _logging_to(folder / "run.log"):
                planner = Planner(brief, ledger, clock)
                if first := planner.next_rung(slots=1):
                    planner.put_back(first)
                    _train(brief, planner, ledger, clock, monitor, view, check_interrupt, stand_in)
                planner.close()
                monitor.close(finished=True)
        except BaseException as error:
            with suppress(OSError, SegfrontError):  # The disk may be full.
                monitor.close(finished=False)
            if isinstance(error, KeyboardInterrupt):
                raise KeyboardInterrupt(f"Interrupted. {RESUME}") from None
            if isinstance(error, OSError | SegfrontError) and not isinstance(error, UserError):
                raise SegfrontError(f"{error}\n{RESUME}") from error
            raise
        return _conclude(brief, planner, ledger, view)


def _open_ledger(brief: Brief) -> Ledger:
    folder = brief.out
    if not (folder / "study.db").exists():
        if any(folder.glob("models/*")):
            raise UserError(
                f"{folder} has results but no study.db, so it cannot be resumed. "
                "Choose another --out."
            )
        run_folder.write_description(brief)  # First, as it marks the folder as a run's.
    ledger = Ledger(folder)
    if not ledger.is_blank:
        run_folder.check_same_run(brief, ledger.study.user_attrs["contents"])
    run_folder.write_description(brief)
    ledger.start(brief.objectives, brief.maximize, run_folder.contents_of(brief))
    return ledger


def _train(
    brief: Brief,
    planner: Planner,
    ledger: Ledger,
    clock: Clock,
    monitor: Monitor,
    view: View,
    check_interrupt: Callable[[], None],
    stand_in: StandIn | None,
) -> None:
    with connected(brief.settings.address), view.live():
        import ray

        from search.engine.dispatch import RungSearcher, run_rungs
        from search.engine.transfer import Head
        from search.engine.worker import Assignment

        searcher = RungSearcher(planner, ledger, clock, brief.settings)
        view.say(f"Training on {searcher.hardware}.")
        head = Head(ray.get_runtime_context().get_node_id(), cache_folder())

        def tick() -> None:
            check_interrupt()
            monitor.tick(searcher.jobs, searcher.waiting_for)

        run_rungs(searcher, Assignment(brief.task, head, dict(ADDED), stand_in), clock, tick)


def _conclude(brief: Brief, planner: Planner, ledger: Ledger, view: View) -> Run:
    from search.report.page import write_report

    result = load_run(brief.out)
    if planner.exhausted and brief.settings.sampler != "grid":
        view.say(f"The space has no further candidate after these {len(ledger.trials)}.")
    write_report(result)
    if all(trial.status == "failed" for trial in ledger.trials):
        raise SegfrontError(planner.why_all_failed())
    if not len(result.pareto):
        raise SegfrontError(
            f"No trial completed; `segfront status {result.path}` shows how they stand. "
            "A larger --time or --trials continues the run."
        )
    return result


def _check_this_machine(settings: Settings) -> None:
    """Refuse, before Ray starts, a trial that a private Ray could never hold."""
    asked = settings.model_fields_set & {"gpus_per_trial", "workers_per_trial", "cpus_per_worker"}
    if asked and not settings.address:
        import ray

        if not ray.is_initialized():
            gpus = 0 if settings.gpus_per_trial == 0 else local_gpus()
            Sizing(settings, [Nodes(usable_cpus(), gpus)])


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Ray, the workers and the libraries print freely; the view has the real stream."""
    with (
        path.open("a", buffering=1, encoding="utf-8") as log,
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        yield


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(before)
