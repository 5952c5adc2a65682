"""Deriving the Parquet files from the ledger. Each is replaced whole, in one step."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from search.engine.brief import Brief
from search.engine.ledger import Ledger, Trial
from search.results.front import front_of
from spaces.candidate import KEY_TYPES
from trainables.files import replacing

TYPES: dict[Any, pa.DataType] = {
    str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(),
}  # fmt: skip
CURVE = ("train_loss", "val_loss", "learning_rate", "seconds", "val_swept_iou")


class Tables:
    """`front` is the latest pareto.parquet."""

    def __init__(self, brief: Brief, ledger: Ledger) -> None:
        self._brief, self._ledger = brief, ledger
        task = brief.task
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
            | {"epochs_trained": int, "gflops": float, "params": int, "latency_ms": float}
            | dict.fromkeys(["train_seconds", "validation_seconds", "finished_seconds"], float)
            | {"micro_batches": int}
            | dict.fromkeys(scores, float)
            | {"error": str}
        )
        curve = [*CURVE, *(f"val_{name}" for name in task.rung_metrics)]
        self._epoch_schema = _schema({"trial_id": int, "epoch": int} | dict.fromkeys(curve, float))
        self._trials = self._trial_schema.empty_table()
        self._epochs = self._epoch_schema.empty_table()
        self._scored = np.concatenate([*(fold.val for fold in task.folds), task.test])
        self._images_written = -1
        self.front = self._trials
        self._write("split", self._split())

    def publish(self) -> None:
        ledger = self._ledger
        changed = [ledger.trials[trial_id] for trial_id in sorted(ledger.changed)]
        self._trials = _updated(self._trials, changed, [_row(trial) for trial in changed])
        rows = [{"trial_id": t.trial_id, **row} for t in changed for row in t.progress.curve]
        self._epochs = _updated(self._epochs, changed, rows)
        self.front = front_of(self._trials, self._brief.objectives, self._brief.directions)

        # From the details to the summary, so that a reader finds what the front refers to.
        done = [trial for trial in ledger.trials if trial.status == "completed"]
        if len(done) != self._images_written:
            self._write_images(done)
            self._images_written = len(done)
        self._write("epochs", self._epochs)
        self._write("trials", self._trials)
        self._write("pareto", self.front)
        ledger.changed.clear()

        if self._brief.settings.keep_models == "front":
            beaten = {trial.trial_id for trial in done} - set(self.front["trial_id"].to_pylist())
            for path in (ledger.folder / "models").glob("*.safetensors"):
                if path.stem.isdecimal() and int(path.stem) in beaten:
                    path.unlink()

    def _split(self) -> pa.Table:
        pairs, folds = self._brief.dataset.pairs, self._brief.task.folds
        fold_of = {index: k for k, fold in enumerate(folds) for index in fold.val.tolist()}
        texts = ("image", "mask", "name", "split", "stratum", "group")
        rows = [
            {key: None if getattr(pair, key) is None else str(getattr(pair, key)) for key in texts}
            | {"fold": fold_of.get(index) if len(folds) > 1 else None}
            | {"mask_turn": self._brief.dataset.samples[index].mask_turn}
            for index, pair in enumerate(pairs)
        ]
        return pa.Table.from_pylist(
            rows, _schema(dict.fromkeys(texts, str) | {"fold": int, "mask_turn": int})
        )

    def _write_images(self, done: list[Trial]) -> None:
        pairs, task = self._brief.dataset.pairs, self._brief.task
        count = len(self._scored)
        images = pa.array([str(pairs[index].image) for index in self._scored])
        splits = pa.array(["val"] * (count - len(task.test)) + ["test"] * len(task.test))
        schema = _schema({"trial_id": int, "image": str, "split": str})
        schema = pa.schema([*schema, *((name, pa.float32()) for name in task.metrics)])
        step = max(1, 2**17 // count)  # Trials in a row group, which bounds the memory.
        path = self._ledger.folder / "images.parquet"
        with replacing(path) as partial, pq.ParquetWriter(partial, schema) as writer:
            for start in range(0, len(done), step):
                trials = done[start : start + step]
                flat = [trial.image_scores(split) for trial in trials for split in ("val", "test")]
                scores = np.concatenate(flat).reshape(-1, len(task.metrics)).T
                repeated = np.tile(np.arange(count), len(trials))
                columns = [
                    np.repeat([trial.trial_id for trial in trials], count),
                    images.take(repeated),
                    splits.take(repeated),
                    *(pa.array(column, mask=np.isnan(column)) for column in scores),
                ]
                writer.write_table(pa.table(columns, schema=schema))

    def _write(self, name: str, table: pa.Table) -> None:
        with replacing(self._ledger.folder / f"{name}.parquet") as partial:
            pq.write_table(table, partial)


def _schema(columns: dict[str, Any]) -> pa.Schema:
    return pa.schema([(name, TYPES[kind]) for name, kind in columns.items()])


def _updated(table: pa.Table, changed: list[Trial], rows: list[dict[str, Any]]) -> pa.Table:
    """`table` with `rows` in place of the changed trials' rows."""
    stale = np.isin(table["trial_id"].to_numpy(), [trial.trial_id for trial in changed])
    fresh = pa.Table.from_pylist(rows, table.schema)
    return pa.concat_tables([table.filter(~stale), fresh]).sort_by("trial_id")


def _row(trial: Trial) -> dict[str, Any]:
    progress = trial.progress
    latest: dict[str, Any] = next((row for row in reversed(progress.curve) if "val_iou" in row), {})
    scores = {key: value for key, value in latest.items() if key.startswith("val_")}
    return {
        **(trial.result["columns"] if trial.result and trial.status == "completed" else scores),
        **trial.params,
        "trial_id": trial.trial_id,
        "status": "stopped" if progress.paused and trial.status == "running" else trial.status,
        "epochs_trained": progress.trained,
        "gflops": trial.cost.gflops,
        "params": trial.cost.params,
        "train_seconds": progress.seconds,
        "validation_seconds": progress.validation_seconds or None,
        "finished_seconds": progress.finished_seconds,
        "micro_batches": progress.micro_batches,
        "error": progress.error,
    }
