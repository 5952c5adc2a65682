"""The report's smaller tables: strata, failures and settings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from search.report.findings import Findings, Row
from search.results.naming import plain
from search.results.query import identifier, scan


def stratum_tables(found: Findings) -> list[Row]:
    """For each metric, the featured models' means in each stratum, hardest first."""
    ids = [row["trial_id"] for row in found.featured()]
    means = ", ".join(
        f"avg(images.{identifier(metric.name)}) AS mean_{index}"
        for index, metric in enumerate(found.metrics)
    )
    rows = scan(
        found.run.path,
        f"""SELECT coalesce(stratum::TEXT, '') AS stratum, trial_id, count(*) AS images, {means}
        FROM images JOIN split USING (image)
        WHERE images.split = '{found.run.judged_on}'
        AND trial_id IN ({", ".join(map(str, [-1, *ids]))})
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


def failures(found: Findings) -> list[tuple[str, list[Row]]]:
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
