"""Finding the true mask of each prediction, as an image or as an annotation."""

from dataclasses import dataclass, replace
from pathlib import Path

from spaces.errors import UserError
from trainables.data.discovery.annotated import masks_by_name
from trainables.data.discovery.mask_forms import Descriptions
from trainables.data.discovery.mixed_folders import masks_among
from trainables.data.discovery.pairing import pair_files, pair_with_parts
from trainables.data.labels.mask_files import DRAWN, read_run_lengths
from trainables.data.pairs import PLAIN, MaskForm, excerpt, names_of
from trainables.data.photos.files import FORMAT_NAMES, is_image, list_files
from trainables.inference.outputs import list_masks

_FEW_VALUES = 32  # A photo has more, even in grey.


@dataclass(frozen=True)
class TrueMask:
    path: Path
    form: MaskForm

    def form_at(self, size: tuple[int, int]) -> MaskForm:
        """Shapes that state no size are drawn at this one."""
        return replace(self.form, size=size) if self.form.kind in DRAWN else self.form


def pair_masks(
    predictions: Path, truth: Path, line_width: int | None = None, join: bool = False
) -> tuple[list[tuple[Path, TrueMask]], list[TrueMask], list[str]]:
    """Each prediction with its true mask, all the true masks, and notes on what is left over."""
    descriptions = Descriptions(truth.parent if truth.is_file() else truth)
    true = {
        name: TrueMask(path, descriptions.completed(path, form, line_width))
        for name, (path, form) in _true_files(truth).items()
    }
    if predictions.is_file() and truth in true:
        return [(predictions, true[truth])], [true[truth]], []
    predicted = listed_masks(predictions)
    pairs, strays, unscored = pair_files(predicted, list(true))
    found = {prediction: true[name] for prediction, name in pairs}
    parts = [
        (prediction, name)
        for prediction, name in (pair_with_parts(predicted, list(true)) if unscored else [])
        if true[name] is not found.get(prediction) and true[name].form.kind == "image"
    ]
    for prediction, name in parts if join else []:
        if first := found.get(prediction):
            form = replace(first.form, parts=(*first.form.parts, str(name)))
        found[prediction] = replace(first, form=form) if first else true[name]
    if not found:
        raise UserError(
            f"No prediction has one true mask of its name. {predictions} holds "
            f"{excerpt(names_of(predicted), 3)}, and {truth} holds "
            f"{excerpt(names_of(list(true)), 3)}. "
            "Give the folder of the masks themselves, and name the predictions as they or their "
            "photos are named."
        )
    notes = []
    if strays := [path for path in strays if path not in found]:
        notes.append(
            f"Warning: {len(strays):,} of {len(predicted):,} predictions are left out, because no "
            f"true mask, or more than one, has their name: {excerpt(strays, 3)}."
        )
    if parts and not join:
        notes.append(
            f"Warning: the names of {len(parts):,} further true masks start as a prediction's: "
            f"{excerpt((name.name for _, name in parts), 3)}. If they are parts of its mask, give "
            "--extra-masks join."
        )
    if unscored := sorted(set(unscored) - {name for _, name in parts if join}):
        notes.append(
            f"Scoring {len(true) - len(unscored):,} of the {len(true):,} true masks. The other "
            f"{len(unscored):,} have no prediction: {excerpt((path.name for path in unscored), 3)}."
        )
    return sorted(found.items()), list(true.values()), notes


def _true_files(truth: Path) -> dict[Path, tuple[Path, MaskForm]]:
    """Mask images or else annotations, each under a path that has the name of its photo."""
    files = [truth] if truth.is_file() else list_files(truth)
    images = list(filter(is_image, files)) if truth.is_file() else list_masks(truth)
    images = _without_photos(images) if images else []
    sampled = images[:: 1 + len(images) // 3] if len(images) < len(files) else []
    if (not images or (sampled and min(map(_values_in, sampled)) > _FEW_VALUES)) and (
        annotations := masks_by_name(files)
    ):
        return annotations
    if not images and not truth.is_file():
        raise UserError(f"{truth} holds no masks ({FORMAT_NAMES}) and no annotations.")
    return {path: (path, PLAIN) for path in images or files}


def listed_masks(path: Path) -> list[Path]:
    """The file itself, or the masks of a folder, which must have some."""
    if not (masks := [path] if path.is_file() else list_masks(path)):
        raise UserError(f"{path} holds no masks ({FORMAT_NAMES}).")
    return masks


def _without_photos(files: list[Path]) -> list[Path]:
    """Where photos lie beside their masks, a prediction's name would fit the photo best."""
    photos, kinds = masks_among(files)
    paired: dict[Path, Path] = {}
    for masks in kinds.values():
        pairs = pair_files(photos, masks)[0]
        # By name alone, the mask a.png would pass for the photo of the mask a_flipped.png.
        values = [list(map(_values_in, pair)) for pair in pairs[:3]]
        if any(in_photo > max(2 * in_mask, _FEW_VALUES) for in_photo, in_mask in values):
            paired.update(pairs)
    return [path for path in files if path not in paired]


def _values_in(path: Path) -> int:
    return len(read_run_lengths(path).codes)
