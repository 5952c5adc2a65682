"""Every trial and baseline, as the page's scripts read them. All rounding is done here."""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

from search.report.findings import Findings, Row
from search.results import naming
from search.results.choice.timings import MEASURES
from search.results.columns import model_keys, varying_keys
from search.results.intervals import FEWEST_UNITS, RESAMPLES, TAIL, margin, resamples, unit_scores
from search.results.status import duration
from spaces.catalog.heads import HEADS

# The scores that are kept for comparing any two models. Past that, images are pooled in blocks,
# which the bootstrap then draws as it would draw images.
MOST_SCORES, MOST_UNITS, FEWEST_BLOCKS = 4e5, 250, 20
Formats = dict[str, Callable[[Any], str]]


def model_table(found: Findings) -> Row:
    """`columns`, and `models` with a value and a text for each of them."""
    run, trials = found.run, found.run.trials
    rivals = {row["trial_id"]: row["no_better_than"] for row in found.front}
    saved, columns = run.saved_trials(), _columns(found)
    searched = ["status", *model_keys(trials), *(k for k in varying_keys(trials) if k != "steps")]
    descriptions = {own.number: own.label.description for own in run.baselines}
    formats: Formats = {"head": naming.head_title, "backbone": naming.backbone_title}
    formats |= {"params": naming.short_count}
    formats |= {own["key"]: naming.score_text for own in columns if own["kind"] == "score"}

    def model(row: Row) -> Row:
        number, is_trial = row["trial_id"], row["trial_id"] >= 0
        state = "front" if number in rivals else row.get("status", "baseline")
        name = naming.model_title(row) if is_trial else row["baseline"]
        words = [row.get(key) for key in searched]
        row = row | {
            "status": state,
            "model": name,
            "input": (is_trial and naming.shape_title(row)) or None,
        }
        values = [row.get(own["key"]) for own in columns]
        texts = [
            "-" if value is None else formats.get(own["key"], naming.plain)(value) or "-"
            for own, value in zip(columns, values, strict=True)
        ]
        texts[0] = f"#{number}" if is_trial else "-"
        return {
            "id": number,
            "name": f"#{number} {name}" if is_trial else name,
            "about": row["input"] or descriptions[number],
            "status": state,
            "rival": rivals.get(number),
            "parent": row.get("parent"),
            "reason": row.get("reason"),
            "length": _length(row) if is_trial else None,
            "intervals": _intervals(found, found.scored.get(number, {})),
            "error": row.get("error"),
            "commands": _commands(found, row) if number in saved else [],
            "words": [naming.plain(word) for word in words if word is not None],
            "values": [_short(own, value) for own, value in zip(columns, values, strict=True)],
            "texts": texts,
        }

    return {"columns": columns, "models": list(map(model, trials.to_pylist() + found.baselines))}


def paired_scores(found: Findings) -> Row:
    """What the page needs to resample any two models as `front` does, as base64 of arrays.

    For each metric: each model's `sums` over the units, and its place in the distinct `counts`.
    """
    ids = found.done["trial_id"].to_pylist() + [row["trial_id"] for row in found.baselines]
    metrics = found.run.metrics()
    most = int(np.clip(MOST_SCORES / max(len(ids) * len(metrics), 1), FEWEST_BLOCKS, MOST_UNITS))
    paired, sizes = {}, set()
    for metric, (sums, counts) in zip(
        metrics, unit_scores(found.run, ids, metrics, found.run.judged_on), strict=False
    ):
        scored = counts.any(axis=0)
        units = int(scored.sum())
        starts = np.arange(min(units, most)) * units // max(min(units, most), 1)
        sums, counts = (np.add.reduceat(own[:, scored], starts, axis=1) for own in (sums, counts))
        distinct, which = np.unique(counts, axis=0, return_inverse=True)
        paired[metric.name] = {
            "units": len(starts),
            "grouped": bool(counts.max(initial=0) > 1),
            "sums": _packed(sums.astype("<f4")),
            "counts": _packed(distinct.astype("<f4")),
            "which": which.tolist(),
        }
        sizes.add(len(starts))
    draws = {size: _packed(resamples(size)) for size in sizes if size >= FEWEST_UNITS}
    rules = {"resamples": RESAMPLES, "cut": int(TAIL * RESAMPLES), "fewest": FEWEST_UNITS}
    return {"ids": ids, "metrics": paired, "draws": draws} | rules


def _columns(found: Findings) -> list[Row]:
    trials, run = found.run.trials, found.run

    def column(key: str, kind: str, extra: bool = False, heading: str = "") -> Row:
        names = {"key": key, "title": heading or naming.title(key), "unit": naming.UNITS.get(key)}
        return names | {"kind": kind, "extra": extra}

    main = {metric.name for metric in found.metrics}
    first = {found.metrics[0].name}
    costs = ["gflops", "params", *(key for key in MEASURES if key in trials.column_names)]
    others = varying_keys(trials)
    others += ["parent"] * (trials["parent"].null_count < len(trials))
    return [
        column("trial_id", "setting", heading="Trial"),
        *(column(key, "setting") for key in ("status", "model", "input")),
        *(column(key, "cost") for key in costs),
        *(
            column(
                f"{part}_{m.name}",
                "score",
                m.name not in (main if part == run.judged_on else first),
                prefix + naming.title(m.name),
            )
            for part, prefix in (("val", ""), ("test", "Test "))
            for m in found.all_metrics()
        ),
        *(column(key, "setting", True) for key in (*others, "epochs_trained", "train_seconds")),
    ]


def _short(column: Row, value: Any) -> Any:
    """Costs stay exact, since they are held against a budget."""
    return float(f"{value:.5g}") if isinstance(value, float) and column["kind"] != "cost" else value


def _length(row: Row) -> str | None:
    if not row["epochs_trained"]:
        return None
    work = (row["steps"], "step") if row["increment"] else (row["epochs_trained"], "epoch")
    time = f", in {duration(row['train_seconds'])}" if row["train_seconds"] else ""
    return f"{naming.counted(*work)}{time}."


def _intervals(found: Findings, row: Row) -> Row:
    return {
        metric.name: {"margin": naming.score_text(half)}
        | {end: round(row[f"{found.column(metric)}_{end}"], 5) for end in ("low", "high")}
        for metric in found.metrics
        if (half := margin(row, metric, found.run.judged_on)) is not None
    }


def _commands(found: Findings, row: Row) -> list[tuple[str, str]]:
    run, trial = found.run, row["trial_id"]
    part = "test" if "test" in run.split["split"].unique().to_pylist() else "val"
    masks = ("--trial", trial, "--split", part, "--out", f"masks_{trial}")
    commands = [
        ("Export it for your device, as ONNX", naming.export_command(run.path, trial)),
        (
            f"Write its masks. For other photos, put their folder in place of --split {part}",
            naming.command("predict", run.path, *masks),
        ),
    ]
    if run.judged_on == "val" and row["head"] in HEADS and HEADS[row["head"]].trains:
        longer = ("--trial", trial, "--time", "30m", "--out", f"{run.path.resolve()}-trial-{trial}")
        commands.append(("Train it further", naming.command("train", run.path, *longer)))
    return commands


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
