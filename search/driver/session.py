"""One start of a search, from the options to the report."""

import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import optuna

from search.config.request import Request, read_request
from search.config.run_config import RunConfig, fetch_pretrained, prepare
from search.driver.background import Background
from search.driver.monitor import Monitor
from search.driver.problem import SegmentationProblem
from search.driver.view import ProgressView
from search.execution.hardware import gpus_to_use
from search.execution.interrupts import interruptible
from search.execution.launcher import connected, usable_cpus
from search.execution.nodes import Nodes
from search.execution.resources import ResourcePolicy
from search.results.folder import Run, load_run
from search.scheduling.scheduler import AllFailed, Clock, Scheduler
from search.scheduling.trials import State, Trial
from search.store import run_folder
from search.store.backup import Backup
from search.store.study import StudyStore
from search.terminal import diverting_output, logging_to
from spaces.errors import SegfrontError, UserError
from spaces.keys import candidate_of
from spaces.settings import Settings, flag
from trainables.files import cache_folder
from trainables.plugins import ADDED
from trainables.training.work import Rung, RungResult, Task

logger = logging.getLogger(__name__)

StandIn = Callable[[Task, Rung], RungResult]
RESUME = "Everything that was saved is kept; the same command resumes the run."
BASELINE_SHARE = 0.5  # Of the time left: how long the baselines may be scored beside the trials.
WRITING_SECONDS = 3  # What the report and the exit need after the pictures.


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
    return search(options, ProgressView(sys.stderr, quiet))


def search(options: dict[str, Any], view: ProgressView, stand_in: StandIn | None = None) -> Run:
    return carry_out(partial(read_request, options), view, stand_in)


def carry_out(
    requested: Callable[[], Request], view: ProgressView, stand_in: StandIn | None = None
) -> Run:
    started = time.monotonic()
    with ExitStack() as stack:
        check_interrupt = stack.enter_context(interruptible())
        stack.enter_context(_quiet_optuna())
        stack.enter_context(logging_to(view.say))
        request = requested()
        _check_this_machine(request.settings)
        folder = request.out
        run_folder.check_usable(folder)
        backup = Backup.of(request.settings.backup, folder)
        if backup and backup.restore():
            run_folder.check_usable(folder)
        config = prepare(run_folder.with_stored_defaults(request))
        stack.callback(config.cache.close)
        stack.enter_context(run_folder.locked(folder))
        store = open_store(config)
        clock = Clock(started - store.study.user_attrs.get("seconds", 0.0), config.settings.time)
        monitor = Monitor(config, store, clock, view, backup)
        if backup:
            stack.enter_context(backup.kept_up())
        config = fetch_pretrained(config)
        resuming = f"Resuming after {len(store.trials)} trials" if store.trials else "Searching"
        doing = f"{resuming} for the front of {', '.join(config.objectives)}"
        if config.start:
            doing = f"Training on from trial {config.start.trial_id} of {config.start.run}"
        logger.info(f"{doing}, in {folder}.")
        try:
            with _printing_to(folder / "run.log", view), closing(Background(config.cache)) as jobs:
                scheduler = make_scheduler(config, store, clock)
                check_interrupt()
                baselines = jobs.score_baselines(load_run(folder), BASELINE_SHARE * clock.left)
                if first := scheduler.next_trial(slots=1):
                    jobs.is_cached(first)  # Begins it, while Ray starts.
                    with (
                        connected(config.settings.address, gpus_to_use(config.settings)),
                        view.live(),
                    ):
                        _train(config, scheduler, store, monitor, jobs, check_interrupt, stand_in)
                baselines.result()
                scheduler.close()
                store.sweep()
                monitor.close(finished=True)
        except BaseException as error:
            with suppress(OSError, SegfrontError):  # The disk may be full.
                monitor.close(finished=False)
            if isinstance(error, AllFailed):
                raise _with_log(error, config) from None
            if isinstance(error, KeyboardInterrupt):
                raise KeyboardInterrupt(f"Interrupted. {RESUME}") from None
            if isinstance(error, OSError | SegfrontError) and not isinstance(error, UserError):
                raise SegfrontError(f"{error}\n{RESUME}") from error
            raise
        return _conclude(config, scheduler, store)


def open_store(config: RunConfig) -> StudyStore:
    folder = config.out
    if not (folder / "study.db").exists():
        run_folder.write_description(config)  # First, as it marks the folder as a run's.
    store = StudyStore(folder)
    if not store.is_blank:
        run_folder.check_same_run(config, store.study.user_attrs["contents"])
    run_folder.write_description(config)
    store.start(config.value_names, config.maximize, run_folder.contents_of(config))
    return store


def make_scheduler(config: RunConfig, store: StudyStore, clock: Clock) -> Scheduler:
    settings = config.settings
    scheduler = Scheduler(SegmentationProblem(config), store, clock, settings.trials, settings.seed)
    if not store.trials:
        limits = settings.model_dump(include={"max_gflops", "max_latency_ms"}, exclude_none=True)
        given = " and ".join(f"{flag(name)} {most:g}" for name, most in limits.items())
        within = f" within {given}" if given else " that can be built"
        raise UserError(f"The space has no candidate{within}.")
    return scheduler


def start_rung(config: RunConfig, store: StudyStore, scheduler: Scheduler, trial: Trial) -> Rung:
    """The next rung of a queued trial."""
    parent = config.start.weights if config.start else None
    if trial.origin and trial.origin.parent is not None:
        parent = store.model_of(store.trials[trial.origin.parent])
    return Rung(
        trial.trial_id,
        candidate_of(trial.params),
        stop_epoch=scheduler.start(trial),
        source=store.checkpoint_of(trial),
        target=store.new_checkpoint(trial),
        seconds=min(config.settings.save_every, scheduler.clock.left),
        micro_batches=trial.progress.micro_batches,
        latency_ms=scheduler.latency_ms(trial),
        parent=parent,
        final_seconds=scheduler.training_seconds_left if trial.origin else math.inf,
        rivals=() if config.start else scheduler.rivals(trial),
    )


def _train(
    config: RunConfig,
    scheduler: Scheduler,
    store: StudyStore,
    monitor: Monitor,
    jobs: Background,
    check_interrupt: Callable[[], None],
    stand_in: StandIn | None,
) -> None:
    import ray

    from search.execution.dispatch import RungSearcher, run_rungs
    from search.execution.transfer import HeadNode
    from search.execution.worker import WorkerConfig

    start = partial(start_rung, config, store, scheduler)
    searcher = RungSearcher(scheduler, jobs.is_cached, start, config.settings, bool(config.start))
    logger.info(f"Training on {searcher.hardware}.")
    head_node = HeadNode(ray.get_runtime_context().get_node_id(), cache_folder())

    def tick() -> None:
        check_interrupt()
        monitor.tick(searcher.jobs.values(), searcher.waiting_for)

    workers = WorkerConfig(config.task, head_node, dict(ADDED), config.pretrained, stand_in)
    run_rungs(searcher, workers, scheduler.clock, tick)


def _conclude(config: RunConfig, scheduler: Scheduler, store: StudyStore) -> Run:
    from search.report.page import write_report
    from search.report.pictures import SECONDS

    result = load_run(config.out)
    if scheduler.exhausted and config.settings.sampler != "grid" and not config.start:
        logger.info(f"The space has no further candidate after these {len(store.trials)}.")
    left = (config.settings.time or math.inf) - scheduler.clock.elapsed
    write_report(result, seconds=min(SECONDS, left - WRITING_SECONDS))
    if all(trial.state is State.FAILED for trial in store.trials):
        raise _with_log(AllFailed(store.trials), config)
    if not len(result.pareto):
        raise SegfrontError(
            f"No trial completed; `segfront status {result.path}` shows how they stand. "
            "A larger --time or --trials continues the run."
        )
    return result


def _with_log(error: AllFailed, config: RunConfig) -> SegfrontError:
    return SegfrontError(f"{error}\nThe details are in {config.out / 'run.log'}.")


def _check_this_machine(settings: Settings) -> None:
    """Refuse, before Ray starts, a trial that a private Ray could never hold."""
    asked = settings.model_fields_set & {"gpus_per_trial", "workers_per_trial", "cpus_per_worker"}
    if asked and not settings.address:
        import ray

        if not ray.is_initialized():
            ResourcePolicy(settings, [Nodes(usable_cpus(), len(gpus_to_use(settings)))])


@contextmanager
def _printing_to(path: Path, view: ProgressView) -> Iterator[None]:
    """Ray, the workers and the libraries print freely; the view has the real stream."""
    with (
        path.open("a", buffering=1, encoding="utf-8") as log,
        diverting_output(log, helper_threads="ray_"),
        logging_to(view.say, details=partial(print, file=log)),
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
