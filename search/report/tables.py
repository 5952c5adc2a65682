"""The report's tables: trials, strata, failures and settings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from search.report.findings import ReportData, Row
from search.results.columns import model_keys, varying_keys
from search.results.naming import backbone_title, head_title, plain, title
from search.results.query import identifier, scan


def trial_table(found: ReportData) -> dict[str, Any]:
    """Every trial, by columns. The page sorts and filters them, and draws a few at a time."""
    trials = found.run.trials
    rivals = {row["trial_id"]: row["no_better_than"] for row in found.front}
    ids = trials["trial_id"].to_pylist()

    def column(key: str, heading: str, kind: str, extra: bool = False) -> Row:
        values = trials[key].to_pylist()
        if key in ("head", "backbone"):
            values = list(map(head_title if key == "head" else backbone_title, values))
        values = [float(f"{v:.6g}") if isinstance(v, float) else v for v in values]
        return {"key": key, "title": heading, "kind": kind, "extra": extra, "values": values}

    model = model_keys(trials)
    main = {metric.name for metric in found.metrics}
    metrics = [*found.metrics, *(m for m in found.run.metrics() if m.name not in main)]
    columns = [column("trial_id", "Trial", "plain")]
    columns += [column(key, title(key), "plain") for key in [*model, "gflops"]]
    columns += [column("params", "Params", "count"), column("latency_ms", "ms", "plain")]
    columns += [
        column(
            f"{part}_{metric.name}", prefix + title(metric.name), "score", metric.name not in main
        )
        for part, prefix in (("val", ""), ("test", "Test "))
        for metric in metrics
    ]
    settings = [key for key in varying_keys(trials) if key not in model]
    for key in [*settings, "epochs_trained", "train_seconds"]:
        columns.append(column(key, title(key), "plain", extra=True))
    status = column("status", "Status", "status")
    status["values"] = [
        "front" if trial in rivals else state
        for trial, state in zip(ids, status["values"], strict=True)
    ]
    return {"columns": [*columns, status], "rivals": rivals}


def stratum_tables(found: ReportData) -> list[Row]:
    """For each metric, the compared models' validation means in each stratum, hardest first."""
    ids = [row["trial_id"] for row in found.compared]
    means = ", ".join(
        f"avg(images.{identifier(metric.name)}) AS mean_{index}"
        for index, metric in enumerate(found.metrics)
    )
    rows = scan(
        found.run.path,
        f"""SELECT coalesce(stratum::TEXT, '') AS stratum, trial_id, count(*) AS images, {means}
        FROM images JOIN split USING (image)
        WHERE images.split = 'val' AND trial_id IN ({", ".join(map(str, [-1, *ids]))})
        GROUP BY ALL ORDER BY ALL""",
    ).to_pylist()
    sizes = {row["stratum"]: row["images"] for row in rows}
    if len(sizes) < 2:
        return []
    tables = []
    for index, metric in enumerate(found.metrics):
        cells = {(row["stratum"], row["trial_id"]): row[f"mean_{index}"] for row in rows}
        signed_values = [metric.sign * mean for mean in cells.values() if mean is not None] or [0]
        worst, spread = min(signed_values), max(signed_values) - min(signed_values) or 1
        lines = []
        for stratum, size in sizes.items():
            scores = [cells.get((stratum, trial)) for trial in ids]
            shades = [0 if s is None else (metric.sign * s - worst) / spread for s in scores]
            lines.append({"name": stratum, "images": size, "scores": scores, "shades": shades})
        lines.sort(key=lambda line: (None in line["scores"], sum(line["shades"])))
        tables.append({"metric": metric.name, "lines": lines})
    return tables


def failures(found: ReportData) -> list[tuple[str, list[Row]]]:
    """The failed trials under each reason, the most frequent first."""
    columns = ["trial_id", "status", "head", "backbone", "resolution", "scale", "depth", "error"]
    groups = defaultdict(list)
    for row in found.run.trials.select(columns).to_pylist():
        if row["status"] == "failed":
            groups[row["error"] or "No reason was recorded."].append(row)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def entries(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A part of `run.yaml` as names and texts, without what is unset."""
    for key, value in settings.items():
        if isinstance(value, dict) and {"low", "high"} <= set(value):
            scale = ", log scale" if value.get("log") else ""
            yield prefix + key, f"{value['low']} to {value['high']}{scale}"
        elif isinstance(value, dict):
            yield from entries(value, f"{prefix}{key}: ")
        elif value not in (None, []):
            items = value if isinstance(value, list) else [value]
            texts = (str(item) if isinstance(item, float) else plain(item) for item in items)
            yield prefix + str(key), ("\n" if key == "notes" else ", ").join(texts)
