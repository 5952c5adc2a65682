"""Deriving the Parquet files from the store. Each is replaced whole, in one step."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from search.config.request import EARLIER_PHOTOS
from search.config.run_config import RunConfig
from search.results.front import front_of
from search.scheduling.trials import Trial, TrialStore
from spaces.candidate import KEY_TYPES
from trainables.data.pairs import FIRST_RELEASE, PLAIN
from trainables.files import atomic_write

TYPES: dict[Any, pa.DataType] = {
    str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(),
}  # fmt: skip
CURVE = ("train_loss", "val_loss", "learning_rate", "seconds", "val_swept_iou")


class Tables:
    """`front` is the latest pareto.parquet."""

    def __init__(self, config: RunConfig, store: TrialStore) -> None:
        self._config, self._store, self._changes = config, store, store.watch()
        task = config.task
        suffixes = ("", "_std") if len(task.folds) > 1 else ("",)
        scores = [
            f"{split}_{name}{suffix}"
            for suffix in suffixes
            for split in ("val", "test")
            for name in task.metrics
        ]
        self._trial_schema = _schema(
            {"trial_id": int, "status": str}
            | KEY_TYPES
            | {"parent": int, "inherited_steps": int, "threshold": float}
            | {"epochs_trained": int, "gflops": float, "params": int, "latency_ms": float}
            | dict.fromkeys(["train_seconds", "validation_seconds", "finished_seconds"], float)
            | {"micro_batches": int}
            | dict.fromkeys(scores, float)
            | {"reason": str, "error": str}
        )
        curve = [*CURVE, *(f"val_{name}" for name in task.rung_metrics)]
        self._epoch_schema = _schema({"trial_id": int, "epoch": int} | dict.fromkeys(curve, float))
        self._trials = self._trial_schema.empty_table()
        self._epochs = self._epoch_schema.empty_table()
        self._scored = np.concatenate([*(f.val for f in task.folds if config.holds_out), task.test])
        self._images_written = -1
        self.front = self._trials
        self._write("split", self._split())

    def publish(self) -> None:
        changed = [trial for _, trial in self._changes()]
        if not changed and self._images_written >= 0:
            return
        if not self._config.holds_out:
            changed = self._store.trials
        summaries = [_row(trial) for trial in changed]
        rows = [{"trial_id": t.trial_id, **row} for t in changed for row in t.progress.curve]
        if not self._config.holds_out:
            summaries, rows = _only_last_completed(_unscored(summaries)), _unscored(rows)
        self._trials = _updated(self._trials, changed, summaries)
        self._epochs = _updated(self._epochs, changed, rows)
        self.front = front_of(self._trials, self._config.objectives, self._config.directions)

        # From the details to the summary, so that a reader finds what the front refers to.
        done = [trial for trial in self._store.trials if trial.final]
        if len(done) != self._images_written:
            self._write_images(done)
            self._images_written = len(done)
        self._write("epochs", self._epochs)
        self._write("trials", self._trials)
        self._write("pareto", self.front)

    def _split(self) -> pa.Table:
        pairs, folds = self._config.dataset.pairs, self._config.task.folds
        fold_of = {index: k for k, fold in enumerate(folds) for index in fold.val.tolist()}
        texts = ("image", "mask", "name", "split", "stratum", "group")
        rows = [
            {key: None if getattr(pair, key) is None else str(getattr(pair, key)) for key in texts}
            | {"fold": fold_of.get(index) if len(folds) > 1 else None}
            | {"mask_turn": self._config.dataset.samples[index].mask_turn}
            | {"mask_form": None if pair.form in (PLAIN, FIRST_RELEASE) else pair.form.to_json()}
            | {"photo_digest": pair.identity}
            for index, pair in enumerate(pairs)
        ]
        if not self._config.holds_out:
            rows = [row | {"split": "train"} if row["split"] == "val" else row for row in rows]
        more = {"fold": int, "mask_turn": int, "mask_form": str, "photo_digest": str}
        schema = _schema(dict.fromkeys(texts, str) | more)
        if start := self._config.start:
            schema = schema.with_metadata({EARLIER_PHOTOS: json.dumps(sorted(start.seen))})
        return pa.Table.from_pylist(rows, schema)

    def _write_images(self, done: list[Trial]) -> None:
        pairs, task = self._config.dataset.pairs, self._config.task
        count = len(self._scored)
        images = pa.array([str(pairs[index].image) for index in self._scored])
        splits = pa.array(["val"] * (count - len(task.test)) + ["test"] * len(task.test))
        schema = _schema({"trial_id": int, "image": str, "split": str})
        schema = pa.schema([*schema, *((name, pa.float32()) for name in task.metrics)])
        step = max(1, 2**17 // max(count, 1))  # Trials in a row group, which bounds the memory.
        path = self._config.out / "images.parquet"
        with (
            atomic_write(path) as partial,
            pq.ParquetWriter(partial, schema, write_page_checksum=True) as writer,
        ):
            for start in range(0, len(done), step):
                trials = done[start : start + step]
                flat = [
                    trial.final.image_scores[split].ravel()
                    for trial in trials
                    if trial.final
                    for split in (("val", "test") if self._config.holds_out else ("test",))
                ]
                scores = np.concatenate(flat, dtype=np.float32).reshape(-1, len(task.metrics)).T
                repeated = np.tile(np.arange(count), len(trials))
                columns = [
                    np.repeat([trial.trial_id for trial in trials], count),
                    images.take(repeated),
                    splits.take(repeated),
                    *(pa.array(column, mask=np.isnan(column)) for column in scores),
                ]
                writer.write_table(pa.table(columns, schema=schema))

    def _write(self, name: str, table: pa.Table) -> None:
        with atomic_write(self._config.out / f"{name}.parquet") as partial:
            pq.write_table(table, partial, write_page_checksum=True)


def _schema(columns: dict[str, Any]) -> pa.Schema:
    return pa.schema([(name, TYPES[kind]) for name, kind in columns.items()])


def _updated(table: pa.Table, changed: list[Trial], rows: list[dict[str, Any]]) -> pa.Table:
    """`table` with `rows` in place of the changed trials' rows."""
    stale = np.isin(table["trial_id"].to_numpy(), [trial.trial_id for trial in changed])
    fresh = pa.Table.from_pylist(rows, table.schema)
    return pa.concat_tables([table.filter(~stale), fresh]).sort_by("trial_id")


def _unscored(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without scores on validation photos that were trained on."""
    return [{key: row[key] for key in row if not key.startswith("val_")} for row in rows]


def _only_last_completed(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """With no held-out score to choose by, the longest trained model is the result."""
    earlier = [row["trial_id"] for row in rows if row["status"] == "completed"][:-1]
    outdated = {"status": "stopped", "reason": "A later trial trained it on."}
    return [row | outdated if row["trial_id"] in earlier else row for row in rows]


def _row(trial: Trial) -> dict[str, Any]:
    progress = trial.progress
    latest: dict[str, Any] = next((row for row in reversed(progress.curve) if "val_iou" in row), {})
    scores = {key: value for key, value in latest.items() if key.startswith("val_")}
    return {
        **(trial.final.columns if trial.final else scores),
        **trial.params,
        **(asdict(trial.origin) if trial.origin else {}),
        **({"steps": progress.steps} if progress.steps is not None else {}),
        "trial_id": trial.trial_id,
        "status": trial.state.status,
        "epochs_trained": progress.trained,
        "gflops": trial.cost.gflops,
        "params": trial.cost.params,
        "train_seconds": progress.seconds,
        "validation_seconds": progress.validation_seconds or None,
        "finished_seconds": progress.finished_seconds,
        "micro_batches": progress.micro_batches,
        "reason": trial.reason,
        "error": progress.error,
    }
