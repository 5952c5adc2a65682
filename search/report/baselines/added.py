"""Another tool's masks as a baseline of a run."""

import io
import logging
import math
from pathlib import Path

from PIL import Image

from search.report.pairs import Grid, Row, read_truth, scored_pairs
from search.results.baselines import CHEAP, Label, path_of, write_baseline
from search.results.folder import Run
from search.results.naming import command
from spaces.catalog.metrics import METRICS
from spaces.errors import UserError
from trainables.data.discovery.pairing import pair_files
from trainables.data.labels.mask_files import read_run_lengths
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import excerpt
from trainables.data.photos.files import FORMAT_NAMES
from trainables.inference.outputs import list_masks
from trainables.inference.score import prediction_reading
from trainables.metrics.scoring import score
from trainables.parallel import map_with_progress

logger = logging.getLogger(__name__)

LONGEST_NAME = 60


def add_baseline(
    run: Run, predictions: Path, name: str, gflops: float | None, foreground: str | None = None
) -> None:
    """Score and keep a mask for each validation and test photo. An earlier `name` is replaced.

    Masks of several classes are read as the run's true masks are, unless `foreground` is given.
    """
    _check_name(name)
    if gflops is not None and not 0 < gflops < math.inf:
        raise UserError(f"--gflops must be above 0, not {gflops:g}.")
    pairs, grid = scored_pairs(run), Grid(run)
    files = _files_of(run, pairs, predictions)
    true_reading = MaskReading.from_dict(run.info["data"]["reading"])
    classes = foreground or true_reading.foreground or None
    reading = prediction_reading(list(files.values()), classes, true_reading.ignore or None)
    logger.info(f"Predictions: {reading.describe()}.")
    metrics = [metric for metric in run.info["metrics"] if metric in METRICS]
    if unknown := [metric for metric in run.info["metrics"] if metric not in METRICS]:
        logger.info(f"Warning: give --plugin FILE.py to score {', '.join(unknown)} too.")

    def scored(pair: Row) -> Row:
        runs, true = read_run_lengths(files[pair["name"]]), read_truth(run, pair)
        mask = runs.paint(reading.classify(runs)[0]) > 0
        if mask.shape != true.foreground.shape:
            ours, theirs = (f"{w}x{h}" for h, w in (true.foreground.shape, mask.shape))
            raise UserError(
                f"{files[pair['name']]} is {theirs}, but its photo {pair['image']} is {ours} when "
                "upright. Save every mask upright and at its photo's size."
            )
        Image.fromarray(mask).save(kept := io.BytesIO(), "png")
        return pair | score(grid.truth(true), grid.mask(mask), metrics) | {"mask": kept.getvalue()}

    rows = list(map_with_progress(scored, pairs, "Scoring"))
    label = Label(name, "masks from another tool", gflops, resolution=grid.square)
    write_baseline(run.path, label, rows, metrics)


def remove_baseline(run: Run, name: str) -> None:
    _check_name(name)
    if not (path := path_of(run.path, name)).exists():
        names = ", ".join(own.label.name for own in run.baselines if not own.label.filter)
        raise UserError(f"{run.path} has no baseline '{name}'. Those added are: {names or 'none'}.")
    path.unlink()


def _check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise UserError(f"--name must be one line of 1 to {LONGEST_NAME} characters.")
    if name.casefold() in map(str.casefold, CHEAP):
        raise UserError(
            f"'{name}' is one of the baselines that every run has. Choose another name."
        )


def _files_of(run: Run, pairs: list[Row], predictions: Path) -> dict[str, Path]:
    """Each pair's prediction, which is named after its photo or after its true mask."""
    if not (masks := list_masks(predictions)):
        raise UserError(f"{predictions} holds no masks ({FORMAT_NAMES}).")
    found: dict[str, Path] = {}
    everything = run.split.to_pylist()
    # A name can recur in another split. It is the held-out photos that the masks must be for.
    for rows, column in ((everything, "image"), (pairs, "image"), (everything, "mask")):
        names = {Path(row[column]): row["name"] for row in rows if row["name"] not in found}
        unused = sorted(set(masks) - set(found.values()))
        found |= {names[own]: mask for mask, own in pair_files(unused, list(names))[0]}
    if missing := [pair for pair in pairs if pair["name"] not in found]:
        parts = " and ".join(sorted({pair["split"] for pair in pairs}, reverse=True))
        raise UserError(
            f"{predictions} has no mask, or more than one, for {len(missing):,} of the run's "
            f"{len(pairs):,} {parts} photos: {excerpt((pair['name'] for pair in missing), 3)}. "
            "Name each mask as its photo. This lists the photos:\n  "
            + command("query", run.path, "SELECT DISTINCT image FROM images")
        )
    return {pair["name"]: found[pair["name"]] for pair in pairs}
