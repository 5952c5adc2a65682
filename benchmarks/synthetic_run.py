"""A run folder of made-up scores, for timing and testing what reads one. Nothing is trained."""

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from search.results.folder import load_run
from search.results.formats import FORMAT_VERSION, NEW_COLUMNS
from search.results.front import front_of
from spaces.candidate import Architecture, Candidate
from spaces.catalog.metrics import METRICS, STANDARD

OBJECTIVES = ["iou", "ts_iou", "cpr", "gflops"]
DIRECTIONS = {name: "max" if METRICS[name].higher_is_better else "min" for name in STANDARD}
SPACE = {
    "head": ["unet", "fpn", "linknet", "unetplusplus"],
    "backbone": ["mobilenetv3_small", "mobilenetv2", "resnet18", "mit_b0"],
    "resolution": [128, 256, 512],
    "decoder_width": [0.25, 0.5, 1.0],
    "topology_loss": ["none", "cl_dice", "skeleton_recall"],
}
EPOCHS = 18
REASONS = {
    "completed": "It trained to its planned length.",
    "stopped": "Its scores so far promised too little for the front.",
    "failed": "It failed with an error.",
}


def write_run(folder: Path, trials: int = 60, pairs: int = 50, seed: int = 0) -> Path:
    """Write a run whose weight files are empty and whose data is absent. See `add_pictures`."""
    rng = np.random.default_rng(seed)
    table, skill = _trials(rng, trials)
    split = _split(folder, pairs)
    images = _images(rng, table, skill, split)
    for part in ("val", "test"):
        for name in STANDARD:
            table[f"{part}_{name}"] = _means(images, trials, part, name)
    table["reason"] = np.array([REASONS[status] for status in table["status"]])
    table["error"] = np.where(table["status"] == "failed", "CUDA out of memory.", None)
    for name in OBJECTIVES[:-1]:
        early = (table["status"] == "stopped") * skill * 0.7
        table[f"val_{name}"] = np.where(early, early, table[f"val_{name}"])

    info = {
        "format_version": FORMAT_VERSION,
        "versions": {"segfront": "0.1.0"},
        "objectives": OBJECTIVES,
        "metrics": DIRECTIONS,
        "thin_width": 5,
        "eval_size": 1024,
        "settings": {"seed": seed, "sampler": "random", "folds": None},
        "space": {**SPACE, "learning_rate": {"low": 1e-4, "high": 3e-3, "log": True}},
        "data": {"fingerprint": "0" * 16, "pairs": pairs, "reading": {}, "notes": []},
    }
    (folder / "models").mkdir(parents=True)
    (folder / "run.yaml").write_text(yaml.safe_dump(info, sort_keys=False))
    epochs = _epochs(rng, table["epochs_trained"], skill)
    for name, columns in {"split": split, "images": images, "epochs": epochs}.items():
        pq.write_table(_arrow(columns), folder / f"{name}.parquet")
    write_trials(folder, _arrow(table))
    return folder


def write_trials(folder: Path, trials: pa.Table) -> None:
    """Replace a run's trials, and its front and weight files to match."""
    front = front_of(trials, OBJECTIVES, DIRECTIONS)
    pq.write_table(trials, folder / "trials.parquet")
    pq.write_table(front, folder / "pareto.parquet")
    for file in (folder / "models").iterdir():
        file.unlink()
    for trial_id in front["trial_id"].to_pylist():
        (folder / "models" / f"{trial_id}.safetensors").touch()


def add_pictures(folder: Path, size: int, architecture: Architecture | None = None) -> None:
    """Give a run demo photos, and untrained weights for the models that its report features."""
    from search.report.findings import gather
    from trainables.data.demo import write_demo
    from trainables.models.build import build_model
    from trainables.models.saved import ModelCard, save_model

    run = load_run(folder)
    write_demo(folder / "data", len(run.split), size)
    for row in gather(run).featured():
        own = Architecture(*(row[key.name] for key in dataclasses.fields(Architecture)))
        card = ModelCard(architecture or own, row["trial_id"])
        weights = build_model(card.architecture, pretrained=False).state_dict()
        save_model(run.model_path(card.trial_id), weights, card)


def _arrow(columns: dict) -> pa.Table:
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    unset = {key: kind for key, kind in NEW_COLUMNS.items() if key in arrays}
    return pa.table(arrays | {key: arrays[key].cast(kind) for key, kind in unset.items()})


def _trials(rng: np.random.Generator, count: int) -> tuple[dict, np.ndarray]:
    status = rng.choice(["completed", "stopped", "failed"], count, p=[0.5, 0.47, 0.03])
    defaults = dataclasses.asdict(Candidate("unet", epochs=EPOCHS))
    table = {"trial_id": np.arange(count), "status": status}
    table |= {key: np.full(count, value) for key, value in defaults.items()}
    table |= {key: rng.choice(np.array(values), count) for key, values in SPACE.items()}
    table["learning_rate"] = np.exp(rng.uniform(np.log(1e-4), np.log(3e-3), count))
    size = 1.0 + sum(
        2.0**place * (table[key] == value)
        for key in ("head", "backbone")
        for place, value in enumerate(SPACE[key])  # type: ignore[arg-type]
    )
    gflops = size * (0.2 + table["decoder_width"]) * (table["resolution"] / 512) ** 2
    epochs = np.select([status == "completed", status == "stopped"], [EPOCHS, EPOCHS // 3], 0)
    seconds = (1 + gflops) * (1 + epochs)
    table |= {
        "epochs_trained": epochs,
        "gflops": gflops,
        "params": (size * (1 + table["decoder_width"]) * 4e5).astype(int),
        "latency_ms": np.where(status == "completed", 2 + 9 * gflops, np.nan),
        "train_seconds": seconds,
        "finished_seconds": seconds.cumsum(),
        "micro_batches": np.ones(count, int),
    }
    mistuned = np.log(table["learning_rate"] / 1e-3) ** 2
    return table, 0.75 - 0.13 / gflops**0.35 - 0.02 * mistuned + rng.normal(0, 0.02, count)


def _split(folder: Path, pairs: int) -> dict:
    names = [f"tree_{index:04}.png" for index in range(pairs)]
    return {
        "image": [str(folder.absolute() / "data" / "images" / name) for name in names],
        "mask": [str(folder.absolute() / "data" / "masks" / name) for name in names],
        "name": names,
        "split": np.resize(["train", "val", "train", "test", "train"], pairs),
        "stratum": np.resize(["oak", "pine", "cherry"], pairs),
        "group": [""] * pairs,
        "mask_turn": [1] * pairs,
        "photo_digest": [f"{index:032x}" for index in range(pairs)],
        "fold": pa.nulls(pairs, pa.int64()),
    }


def _images(rng: np.random.Generator, trials: dict, skill: np.ndarray, split: dict) -> dict:
    done = np.flatnonzero(trials["status"] == "completed")
    scored = np.flatnonzero(split["split"] != "train")
    trial, image = np.repeat(done, len(scored)), np.tile(scored, len(done))
    images = {
        "trial_id": trial,
        "image": pa.array(split["image"]).take(image),
        "split": split["split"][image],
    }
    ease = rng.normal(0, 0.08, len(split["image"]))
    for name in STANDARD:
        level = rng.uniform(0.6, 1) * skill + rng.normal(0, 0.015, len(skill))
        score = np.clip(level[trial] + ease[image] + rng.normal(0, 0.03, len(trial)), 0, 1)
        images[name] = (score if DIRECTIONS[name] == "max" else 20 * (1 - score)).astype(np.float32)
    return images


def _means(images: dict, trials: int, part: str, name: str) -> np.ndarray:
    chosen = images["split"] == part
    trial = images["trial_id"][chosen]
    counts = np.bincount(trial, minlength=trials)
    return np.bincount(trial, images[name][chosen], trials) / np.where(counts, counts, np.nan)


def _epochs(rng: np.random.Generator, trained: np.ndarray, skill: np.ndarray) -> dict:
    trial, epoch = np.nonzero(np.arange(EPOCHS) < trained[:, None])
    epoch = epoch + 1
    score = skill[trial] * (1 - np.exp(-epoch / 4)) + rng.normal(0, 0.01, len(trial))
    scored = np.where(epoch % (EPOCHS // 3), np.nan, score)
    return {
        "trial_id": trial,
        "epoch": epoch,
        "train_loss": 0.9 - score,
        "val_loss": 1 - score,
        "learning_rate": np.full(len(trial), 1e-3),
        "seconds": np.ones(len(trial)),
        "val_swept_iou": 0.9 * score,
        **{f"val_{name}": scored for name in OBJECTIVES[:-1]},
    }
