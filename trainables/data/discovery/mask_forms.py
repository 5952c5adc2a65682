"""Completing each mask's form from the files above it that name its classes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spaces.errors import UserError
from trainables.data.annotations.legends import (
    LEGEND_FILES,
    YoloData,
    names_in_lines,
    read_yolo_data,
)
from trainables.data.discovery.annotated import ANNOTATION_SUFFIXES, format_of
from trainables.data.discovery.keywords import role, split_in
from trainables.data.pairs import PLAIN, SPLITS, Diagnostics, Legend, MaskForm, excerpt

_YAML_SUFFIXES = (".yaml", ".yml")


class Descriptions:
    """What the folders from a mask's own up to `root` say of it. The nearest counts.

    A root that is named for masks or for a split is part of a data set, whose top counts too.
    """

    def __init__(self, root: Path) -> None:
        while root != root.parent and (role(root.name) == "mask" or split_in(root.name)):
            root = root.parent
        self._top = root
        self._legends: dict[tuple[Path, bool], Legend] = {}
        self._yolo: dict[Path, YoloData] = {}
        self._sources: list[Path] = []

    def completed(self, path: Path, form: MaskForm, line_width: int | None = None) -> MaskForm:
        if form.kind == "image" and (suffix := path.suffix.lower()) in ANNOTATION_SUFFIXES:
            kind = "yolo" if suffix == ".txt" else format_of(path)
            form = replace(form, kind=kind if kind not in ("", "coco") else "labelme")
        if form.kind in ("labelme", "supervisely") and line_width:
            return replace(form, line_width=line_width)
        if form.kind not in ("image", "mat", "yolo"):
            return form
        legend = self._legend(path.parent, form.kind == "yolo")
        return replace(form, legend=legend) if legend else PLAIN if form == PLAIN else form

    def note(self, diagnostics: Diagnostics) -> None:
        if self._sources:
            diagnostics.notes.append(f"The classes are named in {excerpt(self._sources, 2)}.")

    def yolo_splits(self, photos: Sequence[Path]) -> dict[Path, str]:
        """The split of each photo in a folder that data.yaml names for one split."""
        named: dict[Path, set[str]] = {}
        for path, data in self._yolo.items():
            for split in SPLITS:
                listed = getattr(data, split)
                for text in filter(None, [listed] if isinstance(listed, str) else listed):
                    # The path may start anywhere, so its longest end that is here is meant.
                    parts = [p for p in text.replace("\\", "/").split("/") if p not in ("", "..")]
                    ends = (path.parent.joinpath(*parts[cut:]) for cut in range(len(parts)))
                    if folder := next(filter(os.path.isdir, ends), None):
                        named.setdefault(folder, set()).add(split)
        splits = {
            folder: max(found, key=SPLITS.index)
            for folder, found in named.items()
            if found == {"train"} or "train" not in found
        }
        return {p: splits[up] for p in photos if splits for up in p.parents if up in splits}

    def _legend(self, folder: Path, for_yolo: bool) -> Legend:
        if (folder, for_yolo) not in self._legends:
            legend = self._yolo_legend(folder) if for_yolo else self._own_legend(folder)
            if not legend and self._top in folder.parents:
                legend = self._legend(folder.parent, for_yolo)
            self._legends[folder, for_yolo] = legend
        return self._legends[folder, for_yolo]

    def _own_legend(self, folder: Path) -> Legend:
        for name, read in LEGEND_FILES.items():
            if (folder / name).is_file() and (legend := read(folder / name)):
                self._sources.append(folder / name)
                return legend
        return ()

    def _yolo_legend(self, folder: Path) -> Legend:
        paths = [
            path for suffix in _YAML_SUFFIXES for path in sorted(folder.glob(f"[!.]*{suffix}"))
        ]
        paths = [path for path in paths if path.stem.lower() == "data"] or paths
        found = {path: data for path in paths if (data := read_yolo_data(path))}
        if len({data.legend for data in found.values()}) > 1:
            raise UserError(
                f"{excerpt(found)} name different classes. Call the right one data.yaml."
            )
        for path, data in found.items():
            self._yolo[path] = data
            self._sources.append(path)
            return data.legend
        if (path := folder / "classes.txt").is_file():
            self._sources.append(path)
            return names_in_lines(path)
        return ()
