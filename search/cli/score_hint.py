"""The `segfront score` command that scores new predictions as their run scored its trials."""

import os
import shlex
from pathlib import Path
from typing import Any

from search.report.edits import edited_pairs
from search.results.folder import Run
from search.results.query import scan
from spaces.errors import UserError
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import LINE_WIDTH, MaskForm, excerpt
from trainables.data.photos.rasters import read_header
from trainables.inference.outputs import Written
from trainables.inference.true_masks import pair_masks


def score_hint(run: Run, trial_id: int, out: Path, written: Written, as_trained: bool) -> str:
    """The command, and whether it gives the trial's figures. `as_trained`: no option was used."""
    by_photo = {Path(row["image"]).resolve(): row for row in run.pairs()}
    known = {
        mask: row for photo, mask in written.masks.items() if (row := by_photo.get(photo.resolve()))
    }
    truth = _truth_folder(out, known)
    grid = run.info["eval_size"]
    shrunk = isinstance(grid, int) and any(_side(mask) > grid for mask in written.masks.values())
    flags = _flags(run.info, list(known.values())) + (["--eval-size", str(grid)] if shrunk else [])
    command = shlex.join(["segfront", "score", str(out), str(truth or "TRUTH"), *flags])
    if truth is None:
        return f"To score them with the run's settings against the masks in TRUTH:\n  {command}"

    splits = [row["split"] for row in known.values()]
    split = splits[0]
    whole = len(set(splits)) == 1 and len(splits) == sum(
        row["split"] == split for row in by_photo.values()
    )
    if edited := edited_pairs(run, list(known.values())):
        caveat = (
            f"The run's figures differ: {len(edited):,} of these photos or masks were edited after "
            f"the search: {excerpt(edited, 3)}."
        )
    elif turned := sum((row.get("mask_turn") or 1) > 1 for row in known.values()):
        caveat = f"First save upright the {turned:,} true masks that the run turned by EXIF."
    elif "train" in splits:
        caveat = f"The model was trained on {splits.count('train'):,} of these photos."
    elif not whole:
        caveat = "The run's figures are for a whole split: predict with --split test."
    elif not as_trained:
        caveat = f"Trial {trial_id}'s {split}_* columns are the figures without these options."
    elif run.info["settings"].get("folds"):
        caveat = "The run's figures are means over folds, and this is the first fold's model."
    elif run.info.get("rewards_empty", True) and _has_empty_masks(run, split):
        caveat = (
            "The run's figures differ: it gave a score of 1 for finding nothing on an empty mask."
        )
    elif shrunk:
        caveat = f"The {split}_* figures differ a little: the run shrank logits, not masks."
    elif grid == "trial":
        caveat = "The run's figures differ: it scored at the size of the model's input."
    else:
        return f"To reproduce trial {trial_id}'s {split}_* figures:\n  {command}"
    return f"To score them with the run's settings:\n  {command}\n{caveat}"


def _truth_folder(out: Path, rows: dict[Path, dict[str, Any]]) -> Path | None:
    """The folder in which `score` finds just these rows' masks for the predictions, if any."""
    if not rows:
        return None
    folder = Path(os.path.commonpath([Path(row["mask"]).parent for row in rows.values()]))
    forms = {mask: MaskForm.from_json(row["mask_form"]) for mask, row in rows.items()}
    try:
        pairs = pair_masks(out, folder, join=any(form.parts for form in forms.values()))[0]
    except (UserError, OSError):
        return None
    found = {mask: (str(true.path), set(true.form.parts), true.form.entry) for mask, true in pairs}
    known = {m: (row["mask"], set(forms[m].parts), forms[m].entry) for m, row in rows.items()}
    return folder if found == known else None


def _has_empty_masks(run: Run, split: str) -> bool:
    return (
        len(scan(run.path, f"FROM images WHERE split = '{split}' AND recall IS NULL LIMIT 1")) > 0
    )


def _side(path: Path) -> int:
    return max(read_header(path)[0])


def _flags(info: dict[str, Any], rows: list[dict[str, Any]]) -> list[str]:
    reading = MaskReading.from_dict(info["data"]["reading"])
    flags = ["--thin-width", str(info["thin_width"]), *reading.flags()]
    forms = [MaskForm.from_json(row["mask_form"]) for row in rows]
    for width in {form.line_width for form in forms} - {LINE_WIDTH}:
        flags += ["--line-width", str(width)]
    return flags + ["--extra-masks", "join"] * any(form.parts for form in forms)
