"""Opening a run folder. Nothing is unpickled, so opening one runs no code from it."""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
import yaml

from search.results.baselines import Baseline, read_baselines
from search.results.choice.limits import Limits, bounds_of, excess
from search.results.choice.pick import Pick, best_within, cheapest_close
from search.results.choice.timings import Timings, read_timings
from search.results.columns import completed, rows_where
from search.results.formats import FORMAT_VERSION
from search.results.front import nondominated
from search.results.objectives import LATENCY, Objective, resolve
from search.results.table_files import read_table
from spaces.errors import UserError

_PARTS = ("objectives", "metrics", "thin_width", "eval_size", "settings", "space", "data")


@dataclass(frozen=True)
class Run:
    """A run folder. Each table is read at its first use; `load_run` again for newer rows."""

    path: Path
    info: dict[str, Any] = field(repr=False)
    timings: Timings | None = None

    @cached_property
    def trials(self) -> pa.Table:
        trials = read_table(self.path, "trials")
        return self.timings.applied(trials) if self.timings else trials

    @cached_property
    def pareto(self) -> pa.Table:
        return read_table(self.path, "pareto")

    @cached_property
    def epochs(self) -> pa.Table:
        return read_table(self.path, "epochs")

    @cached_property
    def images(self) -> pa.Table:
        return read_table(self.path, "images")

    @cached_property
    def split(self) -> pa.Table:
        return read_table(self.path, "split")

    @cached_property
    def baselines(self) -> list[Baseline]:
        return read_baselines(self.path)

    def baseline_rows(self) -> list[dict[str, Any]]:
        """Each baseline's name, `gflops` and mean scores, under the names that `trials` has."""
        return [baseline.row(list(self.info["metrics"])) for baseline in self.baselines]

    @property
    def judged_on(self) -> str:
        """The split whose scores compare models. `train --all-data` leaves only `test`."""
        return "test" if (self.info.get("start") or {}).get("all_data") else "val"

    def on_device(self, latency: str | os.PathLike[str] | None) -> "Run":
        """This run with the `latency_ms` and `peak_memory_mb` that a latency file holds."""
        return replace(self, timings=read_timings(Path(latency), self.path)) if latency else self

    def pairs(self) -> list[dict[str, Any]]:
        """The rows of `split`, each with the split that it has for the saved models.

        Under cross-validation those are the first fold's, which trained on the other folds.
        """
        return [
            row if row["fold"] is None else row | {"split": "train" if row["fold"] else "val"}
            for row in self.split.to_pylist()
        ]

    def digests(self) -> dict[str, str]:
        """Of each pair's files as they were scored, by name. None are known without study.db."""
        try:
            address = f"{(self.path / 'study.db').absolute().as_uri()}?mode=ro"
            with closing(sqlite3.connect(address, timeout=60, uri=True)) as database:
                sql = "SELECT value_json FROM study_user_attributes WHERE key = 'contents'"
                texts = [text for (text,) in database.execute(sql)]
            return {name: own[0] for text in texts for name, own in json.loads(text).items()}
        except (sqlite3.DatabaseError, ValueError):
            return {}

    def families(self) -> list[dict[str, Any]]:
        """The space as run.yaml has it: for each family, every key's value, list or range."""
        shared = {key: own for key, own in self.info["space"].items() if key != "families"}
        return [shared | own for own in self.info["space"].get("families", {"": {}}).values()]

    def space_values(self) -> dict[str, list[Any]]:
        """The values that the space names for each key, ranges aside."""
        values: dict[str, dict[Any, None]] = {}
        for key, entry in (item for family in self.families() for item in family.items()):
            if not isinstance(entry, dict):
                values.setdefault(key, {}).update(
                    dict.fromkeys(entry if isinstance(entry, list) else [entry])
                )
        return {key: list(own) for key, own in values.items()}

    def metrics(self) -> list[Objective]:
        """Every metric that the run scored."""
        return resolve(list(self.info["metrics"]), self.info["metrics"])

    def objectives(self, names: str | Sequence[str] | None = None) -> list[Objective]:
        """The objectives in `names`, a list or a text with commas. Default: the run's own."""
        if not names or names == "pareto":
            return resolve(self.info["objectives"], self.info["metrics"])
        chosen = resolve(
            names.split(",") if isinstance(names, str) else names, self.info["metrics"]
        )
        done = completed(self.trials)
        for objective in chosen:
            if 0 < len(done) == done[objective.column].null_count:
                raise UserError(f"No trial of this run has a value for {objective.column}.")
        return chosen

    def quality_objectives(self) -> list[Objective]:
        """The run's objectives that are no costs. The first ranks the models within a budget."""
        return [goal for goal in self.objectives() if not goal.is_cost] or self.metrics()[:1]

    def front(
        self, objectives: str | Sequence[str] | None = None, **limits: Unpack[Limits]
    ) -> pa.Table:
        """The front of the completed trials within `limits`, by `gflops`."""
        done = completed(self.trials)
        within = rows_where(done, excess(done, bounds_of(limits)) == 0)
        return nondominated(within, self.objectives(objectives))

    def pick(self, by: str | None = None, **limits: Unpack[Limits]) -> Pick:
        """The cheapest saved model that is close to the best.

        With `limits` or `by`, it is the best within them, by default on the run's first metric.
        """
        bounds, ranking = bounds_of(limits), self.objectives([by]) if by else []
        done, saved = completed(self.trials), self.saved_trials()
        if not len(done):
            raise UserError(f"{self.path} has no completed trial yet. See `segfront status`.")
        goals, metrics = self.objectives(), self.quality_objectives()
        costs = [LATENCY] if self.timings else [goal for goal in goals if goal.is_cost]
        if self.judged_on == "test" and not (ranking or bounds):
            longest = best_within(done, saved, metrics[0], goals, bounds)
            return replace(longest, reason="the model that has trained longest")
        if ranking or bounds or not costs or self.info.get("start"):  # `train` has a single cost.
            pick = best_within(done, saved, (ranking or metrics)[0], goals, bounds)
        else:
            from search.results.intervals import objective_noise

            pick = cheapest_close(done, saved, metrics, objective_noise(self, done, metrics), costs)
        return replace(pick, note=f"{pick.note} {self.untimed_note()}".strip())

    def untimed_note(self) -> str:
        """On the models of the front that the latency file lacks, if there are any."""
        if not self.timings:
            return ""
        untimed = set(self.pareto["trial_id"].to_pylist()) - set(self.timings.models)
        return (
            f"{self.timings.path.name} has no times for these trials of the front: "
            f"{', '.join(map(str, sorted(untimed)))}. Export and time the front again."
        ) * bool(untimed)

    def query(self, sql: str) -> pa.Table:
        """The result of DuckDB SQL over the run's tables, each under its name."""
        from search.results.query import query

        return query([self.path], sql)

    def saved_trials(self) -> set[int]:
        """The trials whose weights are in the folder now."""
        files = (self.path / "models").glob("*.safetensors")
        return {int(file.stem) for file in files if file.stem.isdecimal()}

    def model_path(self, trial_id: int) -> Path:
        """A trial's weights, or an error that says why there are none."""
        path = self.path / "models" / f"{trial_id}.safetensors"
        if path.is_file():
            return path
        ids = self.trials["trial_id"].to_pylist()
        if trial_id not in ids:
            cause = "there is no such trial"
        elif (status := self.trials["status"][ids.index(trial_id)].as_py()) != "completed":
            cause = f"its status is {status}, and only completed trials are saved"
        elif trial_id in self.front()["trial_id"].to_pylist():
            cause = f"models/{path.name} is missing from the folder"
        else:
            cause = (
                "it is not on the front, and was not kept; --keep-models all keeps every trial's"
            )
        saved = [str(trial) for trial in sorted(self.saved_trials())]
        listed = ", ".join(saved[:20]) + (", ..." if len(saved) > 20 else "")
        raise UserError(
            f"{self.path} has no weights for trial {trial_id}: {cause}. "
            f"Trials with weights: {listed or 'none'}."
        )


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open the folder that a search wrote or is writing."""
    folder = Path(path)
    file = folder / "run.yaml"
    if not file.is_file():
        cause = "it has no run.yaml" if folder.is_dir() else "there is no such folder"
        inside = [str(found.parent) for found in sorted(folder.glob("*/run.yaml"))]
        hint = (
            f"Runs in it: {', '.join(inside[:5])}." if inside else "Give a search's --out folder."
        )
        raise UserError(f"{folder} is not a run folder: {cause}. {hint}")
    try:
        info = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is damaged: {error}") from None
    version = info.get("format_version") if isinstance(info, dict) else None
    if not isinstance(version, int):
        raise UserError(
            f"{folder} is not a run folder, or its run.yaml is damaged: it has no format_version."
        )
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this segfront reads up to "
            f"{FORMAT_VERSION}. Upgrade segfront to open it."
        )
    # The notes come last, so a file that has them was not cut off.
    whole = all(part in info for part in _PARTS) and isinstance(info["data"], dict)
    if not (whole and isinstance(info["data"].get("notes"), list)):
        raise UserError(f"{file} is damaged: a part of it is missing. Copy it again.")
    info["settings"].setdefault("threshold", 0.5)  # Format 1 knew no other.
    return Run(folder, info)
