"""The request of `segfront train`: a search whose space is one trained model of another run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from search.config.request import DATA_OPTIONS, EARLIER_PHOTOS, Request, Start, read_request
from search.results.folder import Run, load_run
from spaces.catalog.compatibility import smallest_batch
from spaces.catalog.heads import HEADS
from spaces.data_options import DataOptions
from spaces.errors import UserError
from spaces.keys import READERS, architecture_of
from spaces.names import lookup
from spaces.settings import flag
from spaces.space_file import stored_space
from trainables.data.dataset import Dataset, load_dataset, stored_dataset
from trainables.data.labels.reading import MaskReading

INCREMENT = 200  # The fewest steps between two validations. Later ones lie ever further apart.
OPTIONS = (
    "time", "trials", "out", "seed", "threshold", "keep_models", "backup", "address",
    "gpus_per_trial", "workers_per_trial", "cpus_per_worker", "save_every", *DATA_OPTIONS,
)  # fmt: skip
_LENGTH_KEYS = ("steps", "epochs", "increment", "schedule", "patience")


def training_request(
    run: Run, trial: int | None, all_data: bool, options: Mapping[str, Any]
) -> Request:
    """Options that are None count as not given. Scores are measured as in `run`."""
    given = {lookup("option", k, OPTIONS): v for k, v in options.items() if v is not None}
    _check_options(run, given)
    trial = _chosen_trial(run, Path(given["out"]).expanduser()) if trial is None else trial
    weights = run.model_path(trial).absolute()
    (row,) = (row for row in run.trials.to_pylist() if row["trial_id"] == trial)
    if not HEADS[row["head"]].trains:
        raise UserError(f"Trial {trial} is a vegetation index, which has no weights to train.")
    keys = {key: row[key] for key in READERS if key not in _LENGTH_KEYS and row[key] is not None}

    info, has_new_data = run.info, not given.keys().isdisjoint(("data", "images", "masks"))
    kept = {key: info[key] for key in ("eval_size", "thin_width")}
    kept |= {"objective": info["objectives"], "metrics": list(info["metrics"])}
    kept |= {key: own for key, own in info["settings"].items() if key in ("seed", "threshold")}
    if not has_new_data:
        kept["data"] = run.path
    elif given.keys().isdisjoint(("foreground", "ignore")):
        flags = MaskReading.from_dict(info["data"]["reading"]).flags()
        kept |= {flag[2:]: value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    request = read_request(kept | given)
    if given.keys().isdisjoint(("gpus_per_trial", "workers_per_trial")):
        most = keys["batch_size"] // smallest_batch(architecture_of(keys))
        if gpus := min(request.hardware().gpus, most):
            request = read_request(kept | given | {"gpus_per_trial": gpus})

    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    steps = 0 if has_new_data else (row["steps"] or 0) + (row["inherited_steps"] or 0)
    seen = _trained_on(run)
    dataset = partial(_new_data, seen) if has_new_data else partial(_own_data, run)
    start = Start(run.path.absolute(), trial, weights, digest, steps, all_data, seen, dataset)
    return replace(request, space=stored_space(keys | {"increment": INCREMENT}), start=start)


def _check_options(run: Run, given: Mapping[str, Any]) -> None:
    if "out" not in given or given.keys().isdisjoint(("time", "trials")):
        raise UserError("Give --time, such as 30m, and a folder for the new run with --out.")
    if Path(given["out"]).expanduser().resolve().is_relative_to(run.path.resolve()):
        raise UserError(f"`train` leaves {run.path} as it is, so --out must lie outside it.")
    idle = given.keys() & set(DATA_OPTIONS) - {"seed"}
    if idle and idle.isdisjoint(("data", "images", "masks")):
        raise UserError(
            f"{flag(min(idle))} goes with --data. Without that, the run's own "
            "photos are read and split as they were."
        )


def _chosen_trial(run: Run, out: Path) -> int:
    """A resumed training keeps its model, even if the run has found a better one since."""
    if (out / "run.yaml").exists() and (earlier := load_run(out).info.get("start")):
        return int(earlier["trial_id"])
    return run.pick().trial_id


def _own_data(run: Run, options: DataOptions) -> Dataset:
    stored = run.info["data"]
    dataset = stored_dataset(run.pairs(), stored["reading"], stored.get("intensity"))
    if not len(dataset.indices("val")):
        raise UserError(
            f"{run.path} was trained with --all-data, so it has no validation photos. Give its "
            "own command a longer --time, or give --data."
        )
    return dataset


def _trained_on(run: Run) -> frozenset[str]:
    """Digests of the photos that trained the run's models, or any model that those began as."""
    rows = [row for row in run.pairs() if row["split"] == "train"]
    earlier = json.loads((run.split.schema.metadata or {}).get(EARLIER_PHOTOS.encode(), "[]"))
    if "photo_digest" in run.split.column_names:
        return frozenset([*earlier, *(row["photo_digest"] for row in rows)])
    # Format 1 has only a digest of each photo with its mask, so the photos are read if they remain.
    remaining = [row for row in rows if Path(row["image"]).exists() and Path(row["mask"]).exists()]
    pairs = stored_dataset(remaining, run.info["data"]["reading"], None).pairs if remaining else ()
    with_masks = map(run.digests().get, (row["name"] for row in rows))
    return frozenset([*filter(None, with_masks), *(pair.identity for pair in pairs)])


def _new_data(seen: frozenset[str], options: DataOptions) -> Dataset:
    """A photo that the model has trained on trains again: a score on it would not be held out."""
    dataset = load_dataset(options)
    moved = {
        pair.name
        for pair in dataset.pairs
        if pair.split != "train"
        and not seen.isdisjoint((pair.identity, dataset.contents[pair.name]))
    }
    if not moved:
        return dataset
    dataset = dataset.with_training(moved)
    if not len(dataset.indices("val")):
        raise UserError("The model has trained on every validation photo of --data. Add new ones.")
    note = f"The model has trained on {len(moved):,} of the held-out photos, so they train again."
    return replace(dataset, notes=(*dataset.notes, note))
