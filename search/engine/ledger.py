"""The record of a run: the Optuna study in SQLite, and the files that it refers to.

Each change is one transaction. A file is in place before the study names it, and is deleted only
after the study has let go of it, so the run can be killed at any moment.
"""

import base64
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import optuna
import sqlalchemy
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from spaces.candidate import Candidate
from spaces.errors import SegfrontError
from spaces.keys import candidate_of
from trainables.files import replacing
from trainables.models.flops import Cost
from trainables.training.work import Final

STUDY_NAME = "segfront"
Status = Literal["running", "completed", "stopped", "failed"]
STATES: dict[Status, TrialState] = {
    "running": TrialState.RUNNING,
    "completed": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


@dataclass
class Progress:
    """The user attribute `progress`. `search.engine.halving` describes the first four fields."""

    epochs: int
    trained: int = 0
    seconds: float = 0.0
    rungs: list[dict[str, Any]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    validation_seconds: float = 0.0  # A part of `seconds`.
    checkpoint: str | None = None
    waiting: bool = False  # At the end of a rung, for a promotion.
    paused: bool = False  # The time ran out; more would continue it.
    micro_batches: int = 1
    finished_seconds: float | None = None
    error: str | None = None


@dataclass
class Trial:
    trial_id: int
    params: dict[str, Any]
    cost: Cost
    progress: Progress
    status: Status = "running"
    result: dict[str, Any] | None = None  # `columns`, and each split's per-image scores.

    @property
    def candidate(self) -> Candidate:
        return candidate_of(self.params)

    @staticmethod
    def packed(image_scores: np.ndarray) -> str:
        return base64.b64encode(image_scores.astype("<f4").tobytes()).decode()

    def image_scores(self, split: str) -> np.ndarray:
        """Flat, by image and then by metric."""
        return np.frombuffer(base64.b64decode(self.result[split]) if self.result else b"", "<f4")


class Ledger:
    """`trials` mirrors the study, and `changed` names those that the tables have yet to show."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trials: list[Trial] = []
        self.changed: set[int] = set()
        with self._writing():
            self._storage = _open(folder / "study.db")
            self._study: optuna.Study | None = None
            if STUDY_NAME in optuna.get_all_study_names(self._storage):
                self._study = optuna.load_study(study_name=STUDY_NAME, storage=self._storage)
                self.trials = [_trial_of(frozen) for frozen in self.frozen_trials()]
        self.changed.update(range(len(self.trials)))

    @property
    def study(self) -> optuna.Study:
        assert self._study is not None, "`start` comes first"
        return self._study

    @property
    def is_blank(self) -> bool:
        """Nothing has been trained, so starting again loses nothing."""
        return not any(trial.progress.seconds or trial.result for trial in self.trials)

    def frozen_trials(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)

    def start(self, objectives: Sequence[str], maximize: Sequence[bool], contents: Any) -> None:
        """Begin the study if it is blank, and clear what a killed run left half done."""
        if self.is_blank:
            self.trials, self.changed = [], set()
            with self._writing():
                if self._study:
                    optuna.delete_study(study_name=STUDY_NAME, storage=self._storage)
                self._study = optuna.create_study(
                    study_name=STUDY_NAME, storage=self._storage, directions=directions_of(maximize)
                )
                self._study.set_metric_names(list(objectives))
                self._study.set_user_attr("contents", contents)
        (self.folder / "models").mkdir(exist_ok=True)
        (self.folder / "checkpoints").mkdir(exist_ok=True)
        for trial in self.trials:
            if trial.status == "running" and (trial.result or trial.progress.error):
                self._end(trial, "completed" if trial.result else "failed")
            checkpoint = self.checkpoint_of(trial)
            if trial.status == "running" and checkpoint and not checkpoint.exists():
                self.advance(trial, Progress(trial.progress.epochs))  # Copied without it.
        self.sweep()

    def sweep(self) -> None:
        """Delete the files that the study does not name. No rung may be in training."""
        needed = {self.checkpoint_of(trial) for trial in self.trials if trial.status == "running"}
        strays = set(self.folder.glob("checkpoints/*")) - needed
        strays |= {self.model_of(trial) for trial in self.trials if trial.status != "completed"}
        for path in (*strays, *self.folder.glob(".*.partial")):
            path.unlink(missing_ok=True)

    def note(self, key: str, value: Any) -> None:
        with self._writing():
            self.study.set_user_attr(key, value)

    def checkpoint_of(self, trial: Trial) -> Path | None:
        name = trial.progress.checkpoint
        return self.folder / "checkpoints" / Path(name).name if name else None

    def new_checkpoint(self, trial: Trial) -> Path:
        """A name that no other attempt has, not even one that outlived its driver."""
        return self.folder / "checkpoints" / f"{trial.trial_id}-{uuid.uuid4().hex[:12]}.safetensors"

    def model_of(self, trial: Trial) -> Path:
        return self.folder / "models" / f"{trial.trial_id}.safetensors"

    def add(self, proposed: FrozenTrial, params: Mapping[str, Any], cost: Cost) -> Trial:
        progress = Progress(epochs=candidate_of(params).epochs)
        trial = Trial(len(self.trials), dict(params), cost, progress)
        attributes = {"candidate": trial.params, "cost": asdict(cost), "progress": asdict(progress)}
        frozen = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=proposed.params,
            distributions=proposed.distributions,
            system_attrs=proposed.system_attrs,
            user_attrs=attributes,
        )
        with self._writing():
            self.study.add_trial(frozen)
        self.trials.append(trial)
        self.changed.add(trial.trial_id)
        return trial

    def advance(self, trial: Trial, progress: Progress) -> None:
        old = self.checkpoint_of(trial)
        self._set(trial, "progress", asdict(progress))
        trial.progress = progress
        if old and old != self.checkpoint_of(trial):
            old.unlink(missing_ok=True)

    def complete(self, trial: Trial, progress: Progress, final: Final, model: Path) -> None:
        model.replace(self.model_of(trial))
        result: dict[str, Any] = {"columns": final.columns, "progress": asdict(progress)}
        for split, scores in final.image_scores.items():
            result[split] = Trial.packed(scores)
        self._set(trial, "result", result)
        trial.result = result
        self._end(trial, "completed")

    def abandon(self, trial: Trial, progress: Progress) -> None:
        """The trial has failed if `progress` has an error, and is stopped otherwise."""
        self.advance(trial, progress)
        self._end(trial, "failed" if progress.error else "stopped")

    def _end(self, trial: Trial, status: Status) -> None:
        values = None
        if trial.result:
            self.advance(trial, Progress(**trial.result["progress"]))
            values = trial.progress.rungs[-1]["values"]
        with self._writing():
            self._storage.set_trial_state_values(self._row_id(trial), STATES[status], values)
        trial.status = status
        self.changed.add(trial.trial_id)
        if checkpoint := self.checkpoint_of(trial):
            checkpoint.unlink(missing_ok=True)

    def _set(self, trial: Trial, key: str, value: Any) -> None:
        with self._writing():
            self._storage.set_trial_user_attr(self._row_id(trial), key, value)
        self.changed.add(trial.trial_id)

    def _row_id(self, trial: Trial) -> int:
        study_id = self._storage.get_study_id_from_name(STUDY_NAME)
        return self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.trial_id)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (optuna.exceptions.StorageInternalError, sqlalchemy.exc.DBAPIError) as error:
            cause = error.__cause__ if isinstance(error, optuna.exceptions.OptunaError) else error
            raise SegfrontError(
                f"{self.folder / 'study.db'}: {getattr(cause, 'orig', cause)}."
            ) from error


def directions_of(maximize: Sequence[bool]) -> list[StudyDirection]:
    return [StudyDirection.MAXIMIZE if up else StudyDirection.MINIMIZE for up in maximize]


def _open(path: Path) -> optuna.storages.RDBStorage:
    def storage(file: Path) -> optuna.storages.RDBStorage:
        # A connection of our own, as a URL cannot hold every path. Readers may delay it.
        def connect() -> sqlite3.Connection:
            return sqlite3.connect(file, timeout=60)

        return optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect})

    if not path.exists():  # Creating the tables takes many transactions.
        with replacing(path) as partial:
            storage(partial).engine.dispose()
    return storage(path)


def _trial_of(frozen: FrozenTrial) -> Trial:
    attributes = frozen.user_attrs
    return Trial(
        frozen.number,
        attributes["candidate"],
        Cost(**attributes["cost"]),
        Progress(**attributes["progress"]),
        next(status for status, state in STATES.items() if state == frozen.state),
        attributes.get("result"),
    )
