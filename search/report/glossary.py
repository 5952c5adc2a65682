"""What each score and cost means, for a reader who has not seen the manual."""

from search.results.folder import Run
from search.results.naming import latency_source

_MEANINGS = {
    "iou": "Overlap with the true mask: the pixels marked in both, over those marked in either.",
    "ts_iou": "The IoU of the thin parts alone: here, those under {thin_width} pixels wide.",
    "cpr": "The share of the true mask's connected pieces that are found as one piece.",
    "dice": "Overlap like IoU, on a kinder scale. Also called F1.",
    "precision": "Of the pixels that the model marks, the share that is right.",
    "recall": "Of the true pixels, the share that the model finds.",
    "boundary_f1": "How well the outlines agree, to within 2 pixels.",
    "skeleton_similarity": "How well the centre lines agree, pixel for pixel.",
    "cl_dice": "How much of each mask's centre line lies inside the other. Gaps lower it.",
    "component_error": "By how many the number of connected pieces is off.",
    "length_error": "By what share the total length of the lines is off.",
    "opened_iou": "The IoU without the parts under 3 pixels wide.",
    "component_count_ratio": "The smaller number of connected pieces over the larger.",
    "boundary_iou": "The IoU of the outlines, pixel for pixel.",
    "skeleton_iou": "The IoU of the centre lines, pixel for pixel.",
    "gflops": "The arithmetic for one photo, in billions of multiply-adds. The same on any device.",
    "params": "The number of weights. Each takes 4 bytes.",
    "latency_ms": "The time for one photo, {latency_source}.",
    "peak_memory_mb": "The most memory that it used, {latency_source}.",
}


def meaning(run: Run, name: str) -> str:
    text = _MEANINGS.get(name, "A metric of your own.")
    text = text.format(thin_width=run.info["thin_width"], latency_source=latency_source(run))
    return text + " Lower is better." * (run.info["metrics"].get(name) == "min")
