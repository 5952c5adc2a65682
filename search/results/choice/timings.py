"""The times and peak memory that the script of `export --front` measured on a device."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from spaces.errors import UserError

FORMAT = 1
MEASURES = ("latency_ms", "peak_memory_mb")
_ADVICE = "Give the file that the script of `segfront export RUN --front --out DIR` writes."


@dataclass(frozen=True)
class Timings:
    """`models` has the `MEASURES` of each trial that was timed."""

    path: Path
    machine: str
    runtime: str
    threads: int
    models: dict[int, dict[str, float]]

    def applied(self, trials: pa.Table) -> pa.Table:
        """`trials` with these figures, and with none for a model that was not timed."""
        timed = [self.models.get(trial, {}) for trial in trials["trial_id"].to_pylist()]
        latency, memory = (pa.array([own.get(m) for own in timed], pa.float64()) for m in MEASURES)
        place = trials.column_names.index("latency_ms")
        trials = trials.set_column(place, "latency_ms", latency)
        return trials.add_column(place + 1, "peak_memory_mb", memory)


def read_timings(path: Path, folder: Path) -> Timings:
    """Every model in the file must be one of the run in `folder`, by the digest of its weights.

    A model whose weights the run has deleted since cannot be chosen anyway, and is left out.
    """
    try:
        written = json.loads(path.read_bytes())
        if written["format"] != FORMAT:
            raise UserError(
                f"{path} has format {written['format']}, and this segfront reads format {FORMAT}. "
                "Export and time the front again."
            )
        digests = {int(own["trial_id"]): own["weights_sha256"] for own in written["models"]}
        models = {
            int(own["trial_id"]): {name: _measure(own[name]) for name in MEASURES}
            for own in written["models"]
        }
        device = str(written["machine"]), str(written["runtime"]), int(written["threads"])
    except (ValueError, LookupError, TypeError, IsADirectoryError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is cut off or is no latency file: {fault}. {_ADVICE}") from None
    if not models:
        raise UserError(f"{path} holds no model. {_ADVICE}")

    files = {trial: folder / "models" / f"{trial}.safetensors" for trial in models}
    present = [trial for trial in models if files[trial].is_file()]
    foreign = [trial for trial in present if _digest(files[trial]) != digests[trial]]
    if foreign or not present:
        fault = (
            f"its trial {foreign[0]} has other weights than this run's"
            if foreign
            else "this run has weights for none of its trials"
        )
        raise UserError(
            f"{path} is from another run than {folder}: {fault}. Export this run's front with "
            "`segfront export RUN --front --out DIR`, and time that on the device."
        )
    return Timings(path.absolute(), *device, {trial: models[trial] for trial in present})


def _measure(value: Any) -> float:
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(f"{value} is no time or amount of memory")
    return number


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
