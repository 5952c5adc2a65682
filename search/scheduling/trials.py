"""Trials, their states, and the store that alone changes them. All others read snapshots."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from trainables.models.cost.flops import Cost
from trainables.training.work import FinalScores


class State(Enum):
    QUEUED = "queued"  # Its next rung is decided, and has no worker yet.
    TRAINING = "training"
    WAITING = "waiting"  # At the end of a rung, for a promotion.
    PAUSED = "paused"  # The time ran out; more would continue it.
    COMPLETED = "completed"
    PRUNED = "pruned"
    FAILED = "failed"

    @property
    def is_finished(self) -> bool:
        return self not in TRANSITIONS

    @property
    def status(self) -> str:
        """As the `status` column has it."""
        if self in (State.PAUSED, State.PRUNED):
            return "stopped"
        return self.value if self.is_finished else "running"


TRANSITIONS = {
    State.QUEUED: {State.TRAINING, State.PAUSED},
    State.TRAINING: {
        State.QUEUED,
        State.WAITING,
        State.PAUSED,
        State.COMPLETED,
        State.PRUNED,
        State.FAILED,
    },
    State.WAITING: {State.QUEUED, State.PAUSED, State.PRUNED},
    State.PAUSED: {State.QUEUED, State.WAITING},
}
OPTUNA_STATES = {
    State.COMPLETED: TrialState.COMPLETE,
    State.PRUNED: TrialState.PRUNED,
    State.FAILED: TrialState.FAIL,
}


@dataclass(frozen=True)
class Progress:
    """What a trial has trained. `search.pareto.forecast` describes the first four fields."""

    epochs: int
    trained: int = 0
    seconds: float = 0.0
    rungs: tuple[dict[str, Any], ...] = ()
    curve: tuple[dict[str, Any], ...] = ()
    validation_seconds: float = 0.0  # A part of `seconds`.
    checkpoint: str | None = None
    at_rung_end: bool = False  # Of the checkpoint.
    micro_batches: int = 1
    finished_seconds: float | None = None
    error: str | None = None
    steps: int | None = None  # Of an open-ended trial that has ended. The time may cut it short.


@dataclass(frozen=True)
class Origin:
    """What an open-ended trial starts from, and how many steps of its own that is worth."""

    parent: int | None = None
    inherited_steps: int = 0


@dataclass(frozen=True, eq=False)
class Trial:
    """A snapshot. `suggestion` holds the sampler's own record of the keys that it chose."""

    trial_id: int
    suggestion: FrozenTrial
    params: dict[str, Any]
    cost: Cost
    progress: Progress
    state: State = State.QUEUED
    final: FinalScores | None = None
    origin: Origin | None = None  # None for a trial of fixed length.

    @property
    def has_model(self) -> bool:
        """An open-ended trial ends with one, even if it is pruned."""
        return self.final is not None or self.progress.steps is not None

    @property
    def reason(self) -> str | None:
        """Why it ended, for the `reason` column. None while it runs."""
        progress = self.progress
        if self.state is State.FAILED:
            return "It failed with an error."
        if self.state is State.PAUSED:
            return "The search ended first. A longer one would continue it."
        if self.state is State.PRUNED:
            if self.has_model:
                return "A model that costs no more scored better, so it was not scored in full."
            return "Its scores so far promised too little for the front."
        if self.state is not State.COMPLETED:
            return None
        if progress.steps is not None and progress.steps < self.params["steps"]:
            return "The time ran out, so it was scored as it was."
        if progress.trained < progress.epochs:
            return "Its validation loss stopped falling."
        return "It trained to its planned length."

    @property
    def steering_values(self) -> list[Any] | None:
        """The objectives by which it is compared, once it has ended with a model.

        Open-ended trials all have scores on the fixed part of the validation photos, and only some
        have more. So those count, which is the first of their readings.
        """
        if self.progress.steps is None:
            return self.values
        both = zip(*(self.progress.rungs[i]["values"] for i in (0, -1)), strict=True)
        return [(full or 0.0) if part is None else part for part, full in both]

    @property
    def values(self) -> list[float] | None:
        """Its objectives, once it has completed."""
        return self.progress.rungs[-1]["values"] if self.state is State.COMPLETED else None


# Each trial that changed since the last call: as it was then (None if new), and as it is now.
Changes = Callable[[], list[tuple[Trial | None, Trial]]]


class TrialStore:
    """In memory. `unfinished` is in the order of the latest transitions."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.trials = list(trials)
        self.unfinished = {t.trial_id: t for t in self.trials if not t.state.is_finished}
        self._unread: list[dict[int, Trial | None]] = []

    @property
    def is_blank(self) -> bool:
        """Nothing has been trained, so starting again loses nothing."""
        return not any(trial.progress.seconds or trial.final for trial in self.trials)

    def in_state(self, *states: State) -> list[Trial]:
        return [trial for trial in self.unfinished.values() if trial.state in states]

    def has_weights(self, trial: Trial) -> bool:
        """Whether its model is still there to start from."""
        return trial.has_model

    def add(
        self,
        suggestion: FrozenTrial,
        params: dict,
        cost: Cost,
        epochs: int,
        origin: Origin | None = None,
    ) -> Trial:
        trial = Trial(len(self.trials), suggestion, params, cost, Progress(epochs), origin=origin)
        return self._put(None, trial)

    def transition(
        self, trial_id: int, state: State, final: FinalScores | None = None, **progress: Any
    ) -> Trial:
        """Move a trial to `state`, with these fields of its progress changed."""
        old = self.trials[trial_id]
        if state not in TRANSITIONS.get(old.state, ()):
            raise ValueError(f"Trial {trial_id} cannot go from {old.state.value} to {state.value}.")
        changed = replace(old.progress, **progress) if progress else old.progress
        return self._put(old, replace(old, state=state, final=final, progress=changed))

    def watch(self) -> Changes:
        """A reader's own view of the changes. At first, every trial is new to it."""
        unread: dict[int, Trial | None] = dict.fromkeys(range(len(self.trials)))
        self._unread.append(unread)

        def changes() -> list[tuple[Trial | None, Trial]]:
            return [(unread.pop(trial_id), self.trials[trial_id]) for trial_id in list(unread)]

        return changes

    def _persist(self, old: Trial | None, new: Trial) -> None:
        """For a store on disk. If this raises, the change has not happened."""

    def _put(self, old: Trial | None, new: Trial) -> Trial:
        self._persist(old, new)
        self.trials[new.trial_id : new.trial_id + 1] = [new]
        self.unfinished.pop(new.trial_id, None)
        if not new.state.is_finished:
            self.unfinished[new.trial_id] = new
        for unread in self._unread:
            unread[new.trial_id] = unread.pop(new.trial_id, old)
        return new
