"""The default space, derived from the data, the hardware and the budget.

The idea is nnU-Net's (Isensee et al., 2021): fix by rule what a rule can fix. The few trials that
fit a budget then go to what is really open: the scale, and the kind and size of the network.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spaces.candidate import Architecture, Candidate
from spaces.catalog.rough_cost import rough_gflops
from spaces.settings import Settings
from spaces.space import Space
from spaces.space_file import stored_space

Keys = dict[str, Any]

# Each doubles the FLOPs of the one before.
SCALES = (0.03, 0.045, 0.06, 0.09, 0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
FEWEST_SCALES = 3
# The mean stroke, in the network's pixels. Below the first it fades. From the last on, more pixels
# cost FLOPs and context and show little new. Photos are enlarged only to reach the middle one.
FAINT_STROKE, FINE_STROKE, BROAD_STROKE = 1.5, 3.5, 6
# However broad its strokes, a photo is not shrunk below the first side, and is tried at the second.
SMALLEST_SIDE, DETAILED_SIDE = 64, 256
BYTES_PER_PIXEL = 5  # In the cache, at most.

TWIG: Keys = {"head": "twig", "optimizer": "muon", "learning_rate": 0.02}
# The step whose time on one core stands for the machine's speed.
REFERENCE = Candidate(**TWIG, scale=1.0, crop=96, depth=4)
GPU_STEP_SECONDS = 0.02  # Assumed: a small network waits for kernel launches, whatever the GPU.
SCORING_STEPS = 5e-6  # Scoring a pixel at the end takes as long as this many reference steps.
# In a search of this many seconds, a small Twig trains for this share of them. With more time,
# trials grow longer by this power of it, and so also more numerous.
USUAL_TIME, TRIAL_SHARE, TRIAL_GROWTH = 720, 1 / 18, 0.7
LONGEST_SHARE = 1 / 8  # The larger families take up to three times as long, and must still finish.
INCREMENT_SHARE = 1 / 4  # Less decides more often, and spends more of the time on validation.
MANY_TRIALS = 60  # From here on there are enough to search the training recipe too.


@dataclass(frozen=True)
class DataFacts:
    photos: int  # For training.
    shape: tuple[int, int]  # Of the median one.
    shortest_side: int  # Of any photo.
    stroke_width: float
    has_up: bool
    pixels: int  # Of all the photos together,
    scored_pixels: int  # and of those for validation and test.
    room_bytes: float  # For their cache.
    is_demo: bool = False


@dataclass(frozen=True)
class Hardware:
    cpus: int
    gpus: int


def derive(
    data: DataFacts, hardware: Hardware, settings: Settings, time_step: Callable[[], float]
) -> tuple[Space, tuple[str, ...]]:
    """The space, and a reason for each choice. `time_step` gives the seconds of `REFERENCE`'s."""
    reasons: list[str] = []
    scales = _scales(data, settings.max_gflops or math.inf, reasons)
    steps, trials, share = _budget(data, hardware, settings, time_step, reasons)
    families = (_gpu_families if hardware.gpus else _cpu_families)(scales, steps)
    whole = families["whole_photos"]
    whole["resolution"] = _resolutions(data, whole["resolution"], reasons)
    # Few photos are learned by heart long before the steps are used up.
    whole["steps"] = min(whole["steps"], 25 * data.photos)
    if data.is_demo:
        reasons.append("The demo downloads no pretrained weights, so it searches Twig alone.")
    families = {
        name: keys
        for name, keys in families.items()
        if keys.get("resolution") != [] and not (data.is_demo and keys.get("pretrained"))
    }
    if settings.max_gflops or settings.max_latency_ms:
        families["small_twig"]["decoder_width"].insert(0, 0.25)
    if settings.max_gflops:
        families = _within(families, data, settings.max_gflops, reasons)

    reasons.append(
        "The scene has an up, so photos are only mirrored left to right."
        if data.has_up
        else "The scene has no up, so photos are also turned."
    )
    shared: Keys = {"rotate": not data.has_up, "dice_weight": 0.5}
    # A grid and folds compare candidates that are each trained from the start, for equally long.
    is_open_ended = settings.sampler != "grid" and not settings.folds
    if is_open_ended:
        reasons.append("Trials start from earlier ones' weights, and train on while that pays.")
    else:
        shared["schedule"] = "trapezoid"
    if trials >= MANY_TRIALS and settings.sampler != "grid":
        reasons.append(f"About {trials} trials fit, enough to search losses and learning rates.")
        shared["dice_weight"] = {"low": 0.3, "high": 0.9}
        shared["topology_loss"] = ["none", "cl_dice", "skeleton_recall"]
        shared["topology_weight"] = {"low": 0.1, "high": 1.0}
        for keys in families.values():
            rate = keys["learning_rate"]
            keys["learning_rate"] = {"low": rate / 4, "high": rate * 2, "log": True}
    for keys in families.values():
        length = keys.pop("steps") * (share if is_open_ended else 1)
        keys["increment" if is_open_ended else "steps"] = max(1, int(float(f"{length:.2g}")))
    written = shared | {"families": families, "options": {"trials": trials}}
    return stored_space(written), tuple(reasons)


def _cpu_families(scales: list[float], steps: float) -> dict[str, Keys]:
    """Crop-trained backbones are those with no global pooling, whose tiles agree with the whole."""
    pretrained = {"head": "unet", "decoder_width": 0.25, "pretrained": True, "learning_rate": 0.004}
    return {
        "small_twig": TWIG
        | {"scale": scales, "decoder_width": [0.5, 0.75, 1], "depth": [3, 4, 5]}
        | {"crop": 96, "steps": steps},
        "wide_twig": TWIG
        | {"scale": scales[1:], "decoder_width": [1.5, 2], "depth": [4, 5]}
        | {"crop": 128, "steps": steps},
        "pretrained_crops": pretrained
        | {"scale": scales[1:], "backbone": ["mobilenetv2", "resnet18"], "depth": [3, 4]}
        | {"crop": 96, "steps": steps / 2},
        "whole_photos": pretrained
        | {"resolution": [96, 128, 192, 256], "backbone": "efficientnet_b0", "steps": steps / 7},
    }


def _gpu_families(scales: list[float], steps: float) -> dict[str, Keys]:
    families = _cpu_families(scales, steps)
    crops = {"crop": 256, "batch_size": 16, "steps": steps}
    pretrained = {"decoder_width": [0.25, 0.5, 1], "learning_rate": 0.001}
    families["small_twig"] |= crops
    families["wide_twig"] |= crops | {"decoder_width": [1.5, 2, 3, 4]}
    families["pretrained_crops"] |= crops | pretrained
    families["pretrained_crops"]["head"] = ["unet", "unetplusplus", "linknet"]
    families["whole_photos"] |= pretrained | {
        "head": ["unet", "unetplusplus", "fpn", "deeplabv3plus", "segformer"],
        "backbone": ["efficientnet_b0", "resnet34", "convnext_base", "mit_b0", "mit_b2"],
        "resolution": [128, 256, 384, 512, 768, 1024],
        "learning_rate": 0.0004,
        "steps": steps / 3,
    }
    return families


def _scales(data: DataFacts, max_gflops: float, reasons: list[str]) -> list[float]:
    stroke, side = data.stroke_width, math.sqrt(math.prod(data.shape))
    ladder = [scale for scale in SCALES if scale * data.shortest_side >= 1]

    def first_from(least: float) -> int:
        return next((i for i, scale in enumerate(ladder) if scale >= least), len(ladder) - 1)

    ample = min(max(BROAD_STROKE / stroke, DETAILED_SIDE / side), 1)
    top = first_from(max(ample, FINE_STROKE / stroke))
    bottom = first_from(max(FAINT_STROKE / stroke, SMALLEST_SIDE / side))
    height, width = data.shape
    reason = f"Strokes are about {stroke:.2g} pixels wide, in photos of {width}x{height}."

    def cached(last: int) -> float:
        return BYTES_PER_PIXEL * data.pixels * sum(scale**2 for scale in ladder[: last + 1])

    wanted = top
    while top and cached(top) > data.room_bytes / 2:
        top -= 1
    if top < wanted:
        reason += f" Scales above {ladder[top]:g} would fill the cache's disk."
    wanted = top
    while top and _cheapest(TWIG | {"decoder_width": 0.25}, ladder[top], data) > max_gflops:
        top -= 1
    if top < wanted:
        reason += f" Scales above {ladder[top]:g} exceed --max-gflops with any network."
    scales = ladder[max(min(bottom, top + 1 - FEWEST_SCALES), 0) : top + 1]
    low, high = scales[0], scales[-1]
    reasons.append(
        f"{reason} At scales of {low:g} to {high:g} they are {low * stroke:.2g} to "
        f"{high * stroke:.2g} pixels wide."
    )
    return scales if len(scales) > 1 else 2 * scales  # Some families leave out the lowest.


def _resolutions(data: DataFacts, offered: list[int], reasons: list[str]) -> list[int]:
    longer = max(data.shape)
    kept = [
        side
        for side in offered
        if side <= max(longer, offered[0]) and data.stroke_width * side / longer >= FAINT_STROKE
    ]
    if not data.is_demo:
        reasons.append(
            f"Strokes survive a square of {kept[0]} pixels, so models that see the whole photo "
            "take part."
            if kept
            else "Strokes would fade in any square that this hardware can train on, so every "
            "model trains on crops."
        )
    return kept


def _budget(
    data: DataFacts,
    hardware: Hardware,
    settings: Settings,
    time_step: Callable[[], float],
    reasons: list[str],
) -> tuple[float, int, float]:
    """The steps that train a small Twig well, how many such trainings fit, and the share of one
    that makes an increment."""
    slots, unit = (hardware.gpus, "GPU") if hardware.gpus else (hardware.cpus, "CPU")
    machine = f"{slots} {unit}{'s' if slots > 1 else ''}"
    if not settings.time:
        steps, trials = (300, 10) if data.is_demo else (8000, 120) if hardware.gpus else (2000, 20)
        trials = settings.trials or trials
        reasons.append(f"With no --time to fit, {trials} trials of the usual length on {machine}.")
        return steps, trials, 1
    step = GPU_STEP_SECONDS if hardware.gpus else time_step()
    time = settings.time / (settings.folds or 1)
    seconds = TRIAL_SHARE * USUAL_TIME * (time / USUAL_TIME) ** TRIAL_GROWTH
    scoring = SCORING_STEPS * step * data.scored_pixels if settings.eval_size == "native" else 0
    seconds = min(max(seconds, 6 * scoring), LONGEST_SHARE * time)
    reasons.append(
        f"A step of a small Twig {'is taken to need' if hardware.gpus else 'takes'} "
        f"{1000 * step:.0f} ms, so --time on {machine} allows it about {seconds:.0f} s."
    )
    if scoring > time / 4:
        reasons.append(
            f"Scoring a model at the masks' own size takes about {scoring:.0f} s, so few will "
            "finish. Give a longer --time, or --eval-size 1024."
        )
    at_once = 2 * hardware.gpus or min(hardware.cpus, 8)
    trials = max(1, round(at_once * time / (2 * seconds + scoring)))
    # Increments are short, unless scoring would then take over, or the trials run out early.
    share = max(INCREMENT_SHARE, 4 * scoring / seconds, trials / (settings.trials or math.inf))
    return seconds / step, min(trials, settings.trials or trials), min(share, 1)


def _within(
    families: dict[str, Keys], data: DataFacts, max_gflops: float, reasons: list[str]
) -> dict[str, Keys]:
    """Without what surely costs too much. The sampler counts the rest, and keeps the limit."""
    kept = {}
    for name, keys in families.items():
        key = "scale" if "scale" in keys else "resolution"
        sizes = [size for size in keys[key] if _cheapest(keys, size, data) <= 2 * max_gflops]
        if sizes or name == "small_twig":
            kept[name] = keys | {key: sizes or keys[key]}
    if dropped := [name for name in families if name not in kept]:
        reasons.append(f"--max-gflops {max_gflops:g} leaves no room for {' or '.join(dropped)}.")
    return kept


def _cheapest(keys: Keys, size: float, data: DataFacts) -> float:
    """Roughly the GFLOPs of a family's first choices at `size`."""
    named = (key for key in ("head", "backbone", "decoder_width") if key in keys)
    first: Keys = {k: keys[k][0] if isinstance(keys[k], list) else keys[k] for k in named}
    first["resolution" if "resolution" in keys else "scale"] = size
    return rough_gflops(Architecture(**first), data.shape)
