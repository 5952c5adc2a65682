"""The record of a run: the Optuna study in SQLite, and the files that it refers to.

Each change is one transaction. A file is in place before the study names it, and is deleted only
after the study has let go of it, so the run can be killed at any moment.
"""

import base64
import logging
import math
import re
import sqlite3
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from search.scheduling.proposer import directions_of
from search.scheduling.trials import OPTUNA_STATES, Origin, Progress, State, Trial, TrialStore
from spaces.errors import SegfrontError
from trainables.files import PARTIAL_FILES, atomic_write
from trainables.models.cost.flops import Cost
from trainables.training.work import FinalScores

logger = logging.getLogger(__name__)

STUDY_NAME = "segfront"
# Users may keep files of their own in these folders, so only these names are ever deleted.
WEIGHT_NAMES = {"models": r"\d+\.safetensors", "checkpoints": r"\d+-[0-9a-f]{12}\.safetensors"}


class StudyStore(TrialStore):
    """A `TrialStore` in a run folder. Until `start`, it only reads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._study: optuna.Study | None = None
        self._restarted: list[int] = []
        self._row_ids: dict[int, int] = {}
        with self._transaction():
            self._storage = _open(folder / "study.db")
            if STUDY_NAME in optuna.get_all_study_names(self._storage):
                self._study = optuna.load_study(study_name=STUDY_NAME, storage=self._storage)
            frozen = self._study.get_trials(deepcopy=False) if self._study else []
        super().__init__(map(self._trial_of, frozen))

    @property
    def study(self) -> optuna.Study:
        assert self._study is not None, "`start` comes first"
        return self._study

    def start(self, objectives: Sequence[str], maximize: Sequence[bool], contents: Any) -> None:
        """Begin the study if it is blank, and finish what a killed run left half done."""
        if self.is_blank:
            super().__init__()
            self._row_ids.clear()
            with self._transaction():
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
            if trial.state.is_finished and not trial.suggestion.state.is_finished():
                self._write_progress(trial)
        self.sweep()
        for trial_id in self._restarted:
            logger.info(f"The checkpoint of trial {trial_id} is missing, so it starts again.")

    @staticmethod
    def weight_files(folder: Path) -> list[Path]:
        return [
            path
            for name, pattern in WEIGHT_NAMES.items()
            for path in folder.glob(f"{name}/*")
            if re.fullmatch(pattern, path.name)
        ]

    def sweep(self) -> None:
        """Delete the files that the study does not name. No rung may be in training."""
        needed = set(map(self.checkpoint_of, self.unfinished.values()))
        needed |= {self.model_of(trial) for trial in self.trials if trial.has_model}
        strays = set(self.weight_files(self.folder)) - needed
        for name in (".", *WEIGHT_NAMES):
            strays.update((self.folder / name).glob(PARTIAL_FILES))
        for path in strays:
            path.unlink(missing_ok=True)

    def limit_models(self, front: Collection[int], most_bytes: float) -> None:
        """Delete weights off the `front`, the largest first, until the rest fit `most_bytes`."""
        if most_bytes == math.inf:
            return
        needed = {*front, *(t.origin.parent for t in self.unfinished.values() if t.origin)}
        others = (self.model_of(t) for t in self.trials if t.has_model and t.trial_id not in needed)
        sizes = {path: path.stat().st_size for path in others if path.exists()}
        excess = sum(sizes.values()) - most_bytes
        for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0:
                path.unlink()
                excess -= sizes[path]

    def has_weights(self, trial: Trial) -> bool:
        return trial.has_model and self.model_of(trial).exists()

    def set_user_attr(self, key: str, value: Any) -> None:
        with self._transaction():
            self.study.set_user_attr(key, value)

    def checkpoint_of(self, trial: Trial) -> Path | None:
        name = trial.progress.checkpoint
        return self.folder / "checkpoints" / Path(name).name if name else None

    def new_checkpoint(self, trial: Trial) -> Path:
        """A name that no other attempt has, not even one that outlived its driver."""
        return self.folder / "checkpoints" / f"{trial.trial_id}-{uuid.uuid4().hex[:12]}.safetensors"

    def model_of(self, trial: Trial) -> Path:
        return self.folder / "models" / f"{trial.trial_id}.safetensors"

    def _persist(self, old: Trial | None, new: Trial) -> None:
        if old is None:
            attributes = {"candidate": new.params, "cost": asdict(new.cost)}
            attributes |= {"origin": asdict(new.origin)} if new.origin else {}
            frozen = optuna.trial.create_trial(
                state=TrialState.RUNNING,
                params=new.suggestion.params,
                distributions=new.suggestion.distributions,
                system_attrs=new.suggestion.system_attrs,
                user_attrs=attributes | {"progress": _stored_progress(new)},
            )
            with self._transaction():
                self.study.add_trial(frozen)
            return
        # A promotion and a start are not written: after a kill, they are decided again.
        if new.progress is old.progress and State.PAUSED not in (old.state, new.state):
            return
        if new.has_model and (model := self.checkpoint_of(new)):
            model.replace(self.model_of(new))
        if new.final:
            scores = {split: _packed(own) for split, own in new.final.image_scores.items()}
            result = {"columns": new.final.columns, "progress": _stored_progress(new)}
            with self._transaction():
                self._storage.set_trial_user_attr(self._row_id(new), "result", result | scores)
        self._write_progress(new)
        kept = None if new.state.is_finished else self.checkpoint_of(new)
        if (checkpoint := self.checkpoint_of(old)) and checkpoint != kept:
            checkpoint.unlink(missing_ok=True)

    def _write_progress(self, trial: Trial) -> None:
        with self._transaction():
            self._storage.set_trial_user_attr(
                self._row_id(trial), "progress", _stored_progress(trial)
            )
            if state := OPTUNA_STATES.get(trial.state):
                self._storage.set_trial_state_values(self._row_id(trial), state, trial.values)

    def _trial_of(self, frozen: FrozenTrial) -> Trial:
        """A result or an error ends a trial, even if a kill kept its state from being written."""
        attributes, final = frozen.user_attrs, None
        if result := attributes.get("result"):
            scores = {split: _unpacked(result[split]) for split in ("val", "test")}
            final = FinalScores(result["columns"], scores)
        stored = dict((result or attributes)["progress"])
        waiting, paused = stored.pop("waiting"), stored.pop("paused")
        stored |= {"rungs": tuple(stored["rungs"]), "curve": tuple(stored["curve"])}
        progress = Progress(**stored, at_rung_end=waiting)
        conditions = (
            (State.COMPLETED, final),
            (State.FAILED, progress.error),
            (State.PRUNED, frozen.state == TrialState.PRUNED or progress.steps is not None),
            (State.PAUSED, paused),
            (State.WAITING, waiting),
        )
        state = next((state for state, holds in conditions if holds), State.QUEUED)
        cost = Cost(**attributes["cost"])
        trial = Trial(frozen.number, frozen, attributes["candidate"], cost, progress, state, final)
        if "origin" in attributes:
            trial = replace(trial, origin=Origin(**attributes["origin"]))
        checkpoint = self.checkpoint_of(trial)
        if not state.is_finished and checkpoint and not checkpoint.exists():  # Copied without it.
            self._restarted.append(trial.trial_id)
            return replace(trial, state=State.QUEUED, progress=Progress(progress.epochs))
        return trial

    def _row_id(self, trial: Trial) -> int:
        storage, number = self._storage, trial.trial_id
        if number not in self._row_ids:
            study_id = storage.get_study_id_from_name(STUDY_NAME)
            self._row_ids[number] = storage.get_trial_id_from_study_id_trial_number(
                study_id, number
            )
        return self._row_ids[number]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
        except (optuna.exceptions.StorageInternalError, sqlalchemy.exc.DBAPIError) as error:
            cause = error.__cause__ if isinstance(error, optuna.exceptions.OptunaError) else error
            raise SegfrontError(
                f"{self.folder / 'study.db'}: {getattr(cause, 'orig', cause)}."
            ) from error


def _open(path: Path) -> optuna.storages.RDBStorage:
    def storage(file: Path) -> optuna.storages.RDBStorage:
        # A connection of our own, as a URL cannot hold every path. Readers may delay it.
        def connect() -> sqlite3.Connection:
            return sqlite3.connect(file, timeout=60)

        return optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect})

    if not path.exists():  # Creating the tables takes many transactions.
        with atomic_write(path) as partial:
            storage(partial).engine.dispose()
    return storage(path)


def _stored_progress(trial: Trial) -> dict[str, Any]:
    stored = dict(vars(trial.progress))
    stored["waiting"], stored["paused"] = stored.pop("at_rung_end"), trial.state is State.PAUSED
    return stored


def _packed(image_scores: np.ndarray) -> str:
    return base64.b64encode(image_scores.astype("<f4").tobytes()).decode()


def _unpacked(text: str) -> np.ndarray:
    """Flat, by image and then by metric."""
    return np.frombuffer(base64.b64decode(text), "<f4")
