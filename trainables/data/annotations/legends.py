"""The files in which a data set names its classes."""

import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import BaseModel

from trainables.data.pairs import Legend, class_name
from trainables.data.text_files import UnreadableFile, read_json, read_text, read_yaml, validated

_Folders = str | list[str]


class YoloData(BaseModel):
    """Ultralytics' data.yaml."""

    names: dict[int, str] | list[str]
    train: _Folders = ""
    val: _Folders = ""
    test: _Folders = ""

    @property
    def legend(self) -> Legend:
        numbered = self.names.items() if isinstance(self.names, dict) else enumerate(self.names)
        return _legend(numbered)


def read_yolo_data(path: Path) -> YoloData | None:
    """None for YAML of another kind."""
    content = read_yaml(path)
    if path.stem.lower() != "data" and not (isinstance(content, dict) and "names" in content):
        return None
    return validated(content, YoloData, path, "as YOLO's data.yaml")


def names_in_lines(path: Path) -> Legend:
    """A name in each line, from 0. LabelMe starts from -1 with `__ignore__`, stored as 255."""
    names = list(filter(None, map(str.strip, read_text(path).splitlines())))
    if not names or any("\0" in name for name in names):
        raise UnreadableFile(path, "lists no class names. Write one in each line.")
    if names[0] == "__ignore__":
        return _legend([(255, names[0]), *enumerate(names[1:])])
    return _legend(enumerate(names))


def _voc_classes(path: Path) -> Legend:
    """Lists of this name often leave out the background, and then their numbers are unknown."""
    legend = names_in_lines(path)
    return legend if "background" in dict(legend).get("0", "") else ()


def _nnunet(path: Path) -> Legend:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("labels"), dict):
        return ()
    labels = validated(content["labels"], dict[str, int | list[int] | str], path, "for nnU-Net")
    named = []
    for key, value in labels.items():
        if isinstance(value, list):  # A region. Of several values, it names none of them.
            named += [(value[0], key)] if len(value) == 1 else []
        elif str(value).isdigit():
            named.append((int(value), key))
        elif key.isdigit():  # Version 1 has them the other way round.
            named.append((int(key), str(value)))
    return _legend(named)


def _supervisely(path: Path) -> Legend:
    colours = validated(read_json(path), dict[str, tuple[int, int, int]], path, "for Supervisely")
    return _legend((_colour(rgb, path), name) for name, rgb in colours.items())


def _cvat(path: Path) -> Legend:
    rows = re.findall(r"^([^#:\n][^:\n]*):(\d+),(\d+),(\d+):", read_text(path), re.MULTILINE)
    return _legend((_colour(map(int, rgb), path), name) for name, *rgb in rows)


def _roboflow(path: Path) -> Legend:
    rows = csv.reader(line[:10_000] for line in read_text(path).splitlines())
    return _legend((int(row[0]), row[1]) for row in rows if len(row) == 2 and row[0].isdecimal())


def _colour(rgb: Iterable[int], path: Path) -> str:
    try:
        return f"#{bytes(rgb).hex()}"
    except ValueError:
        raise UnreadableFile(path, "has a colour outside 0 to 255.") from None


def _legend(named: Iterable[tuple[int | str, str]]) -> Legend:
    return tuple((str(value), class_name(name)) for value, name in named)


# Each names the values of the mask images in its folder and below it.
LEGEND_FILES: dict[str, Callable[[Path], Legend]] = {
    "label_names.txt": names_in_lines,
    "class_names.txt": _voc_classes,
    "dataset.json": _nnunet,
    "obj_class_to_machine_color.json": _supervisely,
    "labelmap.txt": _cvat,
    "_classes.csv": _roboflow,
}
