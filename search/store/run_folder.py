"""Claiming a run folder, and checking that a resumed run is the same run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from search.config.request import Request, Start
from search.config.run_config import RunConfig
from search.results import baselines
from search.results.folder import load_run
from search.results.formats import FORMAT_VERSION
from search.results.status import LOCK_FILE, STATUS_FILE
from search.store.integrity import check_intact
from search.store.study import StudyStore
from spaces.errors import UserError
from spaces.settings import flag, read_settings
from spaces.space_file import stored_space
from trainables.data.earlier_run import EarlierRun
from trainables.data.labels.reading import MaskReading
from trainables.files import atomic_write

LIBRARIES = ("segfront", "torch", "timm", "segmentation-models-pytorch", "ray", "optuna", "fvcore")
OURS = (
    "study.db", "models", "checkpoints", "report.html", "front.p[dn][fg]", "*.parquet", "run.log",
    STATUS_FILE, f"{baselines.FOLDER}/*.parquet",
)  # fmt: skip
LAST_USED = ("trials", "time", "keep_models")  # Stored, though a resumed run may change them.
MOST_NAMED = 3


def check_usable(folder: Path) -> None:
    """Refuse a damaged run, one of a newer format, or files that a run would take for its own."""
    if (folder / "run.yaml").exists():
        load_run(folder)
        check_intact(folder)
    elif folder.is_file():
        raise UserError(f"--out {folder} is a file. Give a folder.")
    elif taken := [path.name for pattern in OURS for path in folder.glob(pattern)]:
        raise UserError(
            f"{folder} has no run.yaml, but holds {taken[0]}, which a run would overwrite. "
            "Choose another --out, or if this is a run, copy its run.yaml again."
        )


def with_stored_defaults(request: Request) -> Request:
    """`request` with what it leaves open taken from the run that it resumes, if it resumes one.

    The defaults may differ by now: with the hardware, with --time, or in a later version.
    """
    folder, settings = request.out, request.settings
    if not (folder / "study.db").exists() or StudyStore(folder).is_blank:
        return request
    stored = load_run(folder)
    info = stored.info
    if (reading := MaskReading.from_dict(info["data"]["reading"])).version == 1:
        request = replace(request, earlier=EarlierRun(reading, []))
        with suppress(UserError):  # A lost table is written anew.
            request = replace(request, earlier=EarlierRun(reading, stored.split.to_pylist()))
    kept = {key: info["settings"][key] for key in ("keep_models", "threshold")}
    kept["eval_size"] = info["eval_size"]
    request = replace(request, rewards_empty=info.get("rewards_empty", True))
    reasons = tuple(info.get("space_reasons", ()))
    if request.space is None and (reasons or not request.names_space):
        request = replace(request, space=stored_space(info["space"]), reasons=reasons)
        if not (settings.trials or settings.time):
            kept |= {budget: info["settings"][budget] for budget in ("trials", "time")}
    if settings.thin_width == "auto":
        request = replace(request, thin=(info["thin_width"], "ts_iou" in info["objectives"]))
    return replace(request, settings=read_settings(kept | settings.model_dump(exclude_unset=True)))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The system drops it when the process ends, however that happens."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # `segfront status` holds it for an instant.
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0.5)
    except Timeout:
        raise UserError(
            f"Another search is running in {folder}. Watch it with `segfront status`, "
            "or choose another --out."
        ) from None
    with lock:
        yield


def describe(config: RunConfig) -> dict[str, Any]:
    """The contents of run.yaml."""
    settings, dataset = config.settings, config.dataset
    return {
        "format_version": FORMAT_VERSION,
        "versions": {name: version(name) for name in LIBRARIES},
        "objectives": list(config.objectives),
        "metrics": config.directions,
        "thin_width": config.task.thin_width,
        "eval_size": settings.eval_size,
        "rewards_empty": config.task.rewards_empty,
        "settings": settings.fixed() | {key: getattr(settings, key) for key in LAST_USED},
        "latency": _latency_source(config),
        "start": config.start and _described(config.start),
        "space": config.space.as_written(),
        "space_reasons": list(config.reasons),
        "data": {
            "fingerprint": dataset.fingerprint,
            "pairs": len(dataset.pairs),
            "demo": config.data.is_demo,
            "reading": dataset.reading.to_dict(),
            "intensity": dataset.intensity and {k: list(v) for k, v in dataset.intensity.items()},
            "notes": list(dataset.notes),  # Last: `load_run` tells by it that the file is whole.
        },
    }


def _latency_source(config: RunConfig) -> dict[str, Any]:
    """Where `latency_ms` is measured, and where it was in the run's earlier starts."""
    from trainables.inference.export.latency import THREADS
    from trainables.inference.export.time_models import machine_name

    info = load_run(config.out).info if (config.out / "run.yaml").exists() else {}
    machines = info.get("latency", {}).get("machines", [])
    here = "a cluster's worker" if config.settings.address else machine_name()
    return {"threads": THREADS, "machines": list(dict.fromkeys([*machines, here]))}


def _described(start: Start) -> dict[str, Any]:
    kept = ("trial_id", "digest", "all_data")
    return {"run": str(start.run)} | {key: getattr(start, key) for key in kept}


def write_description(config: RunConfig) -> None:
    with atomic_write(config.out / "run.yaml") as partial:
        text = yaml.safe_dump(describe(config), sort_keys=False, default_flow_style=None)
        partial.write_text(text, encoding="utf-8")


def contents_of(config: RunConfig) -> dict[str, list[str]]:
    """Each pair's digest and split, kept in the study so that a change can be named."""
    dataset = config.dataset
    return {pair.name: [dataset.contents[pair.name], pair.split] for pair in dataset.pairs}


def check_same_run(config: RunConfig, contents: Mapping[str, list[str]]) -> None:
    """Refuse to add trials that could not be compared with the folder's."""
    old, new = load_run(config.out).info, yaml.safe_load(yaml.safe_dump(describe(config)))
    starts = [{**(own.get("start") or {}), "run": None} for own in (old, new)]  # It may move.
    if starts[0] != starts[1]:
        raise UserError(
            f"{config.out} holds a different run: {_purpose(old)}. This one would be "
            f"{_purpose(new)}. Choose another --out."
        )
    compared = {"--objective": (old["objectives"], new["objectives"])}
    compared["--metrics"] = (sorted(old["metrics"].items()), sorted(new["metrics"].items()))
    compared |= {flag(key): (old[key], new[key]) for key in ("thin_width", "eval_size")}
    for key, value in config.settings.fixed().items():
        compared[flag(key)] = (old["settings"].get(key), value)
    for key in old["space"] | new["space"]:
        compared[f"the space's {key}"] = (old["space"].get(key), new["space"].get(key))
    compared["the reading of the masks"] = (old["data"]["reading"], new["data"]["reading"])
    compared["--intensity"] = (
        old["data"].get("intensity") or None,
        new["data"]["intensity"] or None,
    )
    differences = [
        f"{name} was {'not set' if before is None else before}, "
        f"and is now {'not set' if after is None else after}"
        for name, (before, after) in compared.items()
        if before != after
    ]
    differences += _data_differences(contents, contents_of(config))
    if not differences and old["data"]["fingerprint"] != new["data"]["fingerprint"]:
        differences.append("the data is read, grouped or stratified in another way")
    if differences:
        lines = "".join(f"\n  {difference}" for difference in differences)
        raise UserError(
            f"{config.out} holds a different run:{lines}\nRepeat its options to resume it, "
            "or choose another --out; --warm-start carries over what it learned."
        )


def _purpose(info: Mapping[str, Any]) -> str:
    if not (start := info.get("start")):
        return "a search"
    with_all = " with --all-data" * start["all_data"]
    return f"the training of trial {start['trial_id']} of {start['run']}{with_all}"


def _data_differences(old: Mapping[str, list[str]], new: Mapping[str, list[str]]) -> list[str]:
    shared = [name for name in new if name in old]
    changes = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "edited": [name for name in shared if old[name][0] != new[name][0]],
        "in another split": [name for name in shared if old[name][1] != new[name][1]],
    }
    return [
        f"pairs {change} ({len(names)}): {', '.join(names[:MOST_NAMED])}"
        + (", ..." if len(names) > MOST_NAMED else "")
        for change, names in changes.items()
        if names
    ]
