"""A run's baselines: masks from elsewhere than its trials, scored on the same photos.

Each is one file, so adding one never rewrites what a running search or another command writes.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spaces.errors import UserError, cause_of
from trainables.files import atomic_write

FOLDER, FILE_NAME = "baselines", r"[0-9a-f]{16}\.parquet"
CHEAP = ("Mark everything", "Best threshold", "Ridge filter")
Row = dict[str, Any]


@dataclass(frozen=True)
class Label:
    """`filter` has the settings of one of the `CHEAP` baselines. Any other keeps its masks."""

    name: str
    description: str
    gflops: float | None = None
    filter: dict[str, Any] | None = None
    resolution: int | None = None  # Of the square that it was scored on, if it was on one.


@dataclass(frozen=True)
class Baseline:
    """`number` is negative, and stands in for a `trial_id` wherever the two are compared."""

    number: int
    label: Label
    path: Path
    images: pa.Table = field(repr=False)  # `name`, `split` and a column for each metric.

    def row(self, metrics: Sequence[str]) -> Row:
        """As much of a row of `trials` as a baseline has."""
        row = {"trial_id": self.number, "baseline": self.label.name}
        row |= {"gflops": self.label.gflops, "resolution": self.label.resolution}
        splits = self.images["split"].to_pylist()
        for name in metrics:
            scores = self.images[name].to_pylist() if name in self.images.column_names else []
            for part in ("val", "test"):
                own = [
                    s for s, p in zip(scores, splits, strict=False) if p == part and s is not None
                ]
                row[f"{part}_{name}"] = fmean(own) if own else None
        return row

    def mask_file(self, name: str) -> bytes:
        """The PNG that was scored for the pair `name`."""
        rows = pq.read_table(self.path, columns=["mask"], filters=[("name", "=", name)])
        return bytes(rows["mask"][0].as_py())


def path_of(folder: Path, name: str) -> Path:
    """A name is the user's own text, so the file is called by its digest."""
    return folder / FOLDER / f"{hashlib.sha256(name.casefold().encode()).hexdigest()[:16]}.parquet"


def baseline_files(folder: Path) -> list[Path]:
    return sorted((folder / FOLDER).glob(f"{'[0-9a-f]' * 16}.parquet"))


def write_baseline(folder: Path, label: Label, rows: list[Row], metrics: Sequence[str]) -> None:
    columns = [("name", pa.string()), ("split", pa.string()), ("mask", pa.binary())]
    columns += [(name, pa.float32()) for name in metrics]
    table = pa.Table.from_pylist(rows, pa.schema(columns, {"label": json.dumps(asdict(label))}))
    with atomic_write(path_of(folder, label.name)) as partial:
        pq.write_table(table, partial, write_page_checksum=True, row_group_size=64)


def read_baselines(folder: Path) -> list[Baseline]:
    """The cheap ones first, then the user's by name."""

    def order(own: tuple[Label, Path, pa.Table]) -> tuple[int, str]:
        name = own[0].name
        return CHEAP.index(name) if name in CHEAP else len(CHEAP), name

    found = sorted(map(_read, baseline_files(folder)), key=order)
    return [Baseline(-number, *own) for number, own in enumerate(found, 1)]


def _read(path: Path) -> tuple[Label, Path, pa.Table]:
    try:
        with path.open("rb") as file:
            reader = pq.ParquetFile(file, page_checksum_verification=True)
            schema = reader.schema_arrow
            label = Label(**json.loads(schema.metadata[b"label"]))
            return label, path, reader.read([name for name in schema.names if name != "mask"])
    except PermissionError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"{path} is damaged ({cause_of(error)}). Copy it again, or delete it: "
            "`segfront report` scores the cheap baselines anew, and `segfront baseline` yours."
        ) from None
