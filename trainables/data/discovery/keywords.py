"""What the words in a folder's or a file's name say about it."""

import re
from functools import lru_cache

from trainables.data.pairs import portable

SPLIT_KEYWORDS = {
    "train": "train", "training": "train",
    "val": "val", "valid": "val", "validate": "val", "validation": "val", "dev": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
PHOTO_KEYWORDS = {
    "image", "img", "im", "photo", "picture", "pic", "rgb", "input", "frame", "original", "raw",
    "jpeg", "sat",
}  # fmt: skip
# Where a photo has several masks, the lowest rank wins. Retina sets keep the vessels in "manual"
# and the camera's field of view in "mask".
MASK_RANKS = {
    "manual": 0, "gt": 1, "truth": 1, "groundtruth": 1,
    "mask": 2, "msk": 2, "mark": 2, "label": 2, "lab": 2, "lbl": 2, "annotation": 2, "annot": 2,
    "anno": 2, "ann": 2, "segmentation": 2, "seg": 2, "target": 2, "segmented": 2,
    "output": 4,
    "fov": 6, "roi": 6,
}  # fmt: skip
_LESSER_WORDS = {"2", "object", "instance", "color", "colour"}  # As in 2nd_manual.
# Cityscapes' masks beside labelIds, and Supervisely's pictures of masks beside masks_machine.
_LESSER_KINDS = ("instanceids", "labeltrainids", "masks_human")
PREVIEW_WORDS = {
    "overlay",
    "visualization",
    "visualisation",
    "viz",
    "vis",
    "preview",
    "prediction",
    "pred",
}
# These also name whole data sets and tasks, as in road_segmentation_ideal.
_TOPIC_WORDS = {"segmentation", "seg"}
# Roots and neurons are "traced", as in trace_images. Alone, these may also name the photos.
_TRACED_WORDS = {"trace", "traces", "traced", "tracing"}
_FILLERS = {"data", "set", "crop", "ground", "dir", "class", "map", "semantic", "png"}
_KNOWN = {*SPLIT_KEYWORDS, *PHOTO_KEYWORDS, *MASK_RANKS, *PREVIEW_WORDS, *_FILLERS, *_LESSER_WORDS}


def tokens(name: str) -> list[str]:
    """The runs of letters and of digits, in lower case and without leading zeros."""
    runs = re.findall(r"\d+|[^\W\d_]+", portable(name).casefold())
    return [run.lstrip("0") or "0" if run.isdigit() else run for run in runs]


@lru_cache(maxsize=4096)
def keywords(name: str) -> tuple[str, ...]:
    """The tokens, also cut at capitals and inside such as `trainannot`; known ones in singular."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(word for token in tokens(spaced) for word in _known_parts(token) or [token])


@lru_cache(maxsize=4096)
def _known_parts(token: str) -> tuple[str, ...]:
    for form in (token, token.removesuffix("s")):
        if form in _KNOWN:
            return (form,)
    for cut in range(min(len(token) - 2, 12), 2, -1):
        if token[:cut] in _KNOWN and (rest := _known_parts(token[cut:])):
            return (token[:cut], *rest)
    return ()


@lru_cache(maxsize=4096)
def role(name: str) -> str:
    """`preview`, `mask`, `photo` or nothing, for a folder of this name."""
    found = set(keywords(name))
    if found & PREVIEW_WORDS:
        return "preview"
    marks = found & MASK_RANKS.keys()
    if marks and found & {"and", "with"}:
        return ""
    if marks - _TOPIC_WORDS:
        return "mask"
    if marks and (found <= _KNOWN - PHOTO_KEYWORDS or {"segmentation", "class"} <= found):
        return "mask"
    if not found & PHOTO_KEYWORDS:
        return ""
    return "mask" if found & _TRACED_WORDS else "photo"


def split_in(name: str) -> str:
    """The one split that a folder's name speaks of, or nothing."""
    found = {SPLIT_KEYWORDS[word] for word in keywords(name) if word in SPLIT_KEYWORDS}
    if found == {"train", "val"}:
        return "train"
    return found.pop() if len(found) == 1 else ""


def subject_keywords(name: str) -> tuple[str, ...]:
    """The words that say neither what the files are nor which split they are in."""
    return tuple(
        word
        for word in keywords(name)
        if word not in SPLIT_KEYWORDS and word not in PHOTO_KEYWORDS and word not in MASK_RANKS
    )


def own_words(name: str) -> tuple[str, ...]:
    """The words that mean nothing to us, numbers aside."""
    return tuple(word for word in keywords(name) if word not in _KNOWN and not word.isdigit())


def mask_rank(kind: str) -> int:
    found = set(keywords(kind))
    rank = min((MASK_RANKS[word] for word in found & MASK_RANKS.keys()), default=3)
    lesser = bool(found & _LESSER_WORDS) or kind.endswith(_LESSER_KINDS)
    return 2 * (6 if found & {"fov", "roi"} else rank) + lesser
