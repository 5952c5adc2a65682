"""Exported files against `predict`, `gflops` and the stored latencies.

python -m benchmarks.export families RUN..   every head and backbone family, briefly trained
python -m benchmarks.export front RUN        the run's own models
python -m benchmarks.export latency RUN..    stored latencies against new ones, on an idle CPU
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import torch
from scipy.special import expit
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from search import Run, load_model, load_run
from search.cli.output import format_option, print_rows, say
from search.report.pairs import read_pair
from spaces.candidate import Architecture, resized_shape
from spaces.catalog.compatibility import head_of, padded_shape
from spaces.catalog.heads import HEADS
from trainables.data.photos.decoding import read_photo
from trainables.data.photos.resize import Pyramid
from trainables.inference.export.check import agreement
from trainables.inference.export.graph import oldest_opset, traced
from trainables.inference.export.latency import THREADS, least_ms
from trainables.inference.export.model import OnnxModel
from trainables.inference.export.time_models import median_ms, open_session
from trainables.inference.export.whole_photo import NETWORK_NODES, Form
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.cost.flops import count
from trainables.models.saved import ModelCard

SCALE, CROP, BATCH, WIDTH = 0.23, 64, 4, 0.125
SHARE = 0.08  # Of foreground, about as in hrf. So short a training finds no threshold by itself.
LARGE_SIDE, TOLERANCE, BUSY_ROUNDS = 224, 0.25, 5
FAMILIES = [
    Architecture("twig", resolution=256, depth=4),
    *(
        Architecture(name, backbone, decoder_width=WIDTH, scale=SCALE)
        for name, head in HEADS.items()
        for backbone in ["resnet18" if head.takes_backbone else "none"]
    ),
    *(
        Architecture("unet", backbone, decoder_width=WIDTH, scale=SCALE)
        for backbone in ("mobilenetv3_small", "mobilenetv2", "efficientnet_b0", "mit_b0")
    ),
    *(
        Architecture("unet", backbone, resolution=LARGE_SIDE, decoder_width=WIDTH)
        for backbone in ("densenet121", "levit_128s", "convnext_base", "vit_b16", "swin_base")
    ),
]

runs_argument = click.argument("folders", metavar="RUN..", nargs=-1, required=True)
photos_option = click.option("--photos", default=2, show_default=True, help="Test photos a run.")


def five_lines(graph: bytes, photo: np.ndarray) -> np.ndarray:
    """As in the manual, with nothing of segfront's but the threshold left to the caller."""
    image = photo.transpose(2, 0, 1)[None].astype("float32") / 255
    return open_session(graph, THREADS).run(["probabilities"], {"image": image})[0][0, 0]


def product_gflops(graph: bytes) -> float:
    """The multiply-accumulates of the convolutions and matrix products in a file of one size."""
    body = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph)).graph
    shapes = {weight.name: list(weight.dims) for weight in body.initializer} | {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*body.value_info, *body.input, *body.output)
    }
    total = 0
    for node in body.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            small = node.output[0] if node.op_type == "Conv" else node.input[0]
            total += math.prod(shapes[node.input[1]]) * math.prod(shapes[small][2:])
        elif node.op_type in ("MatMul", "Gemm") and node.name.startswith(NETWORK_NODES):
            total += math.prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]
    return total / 1e9


def compared(
    predictor: Predictor, photos: dict[str, list[np.ndarray]], share: float | None = None
) -> dict[str, Any]:
    """A plain file's lowest IoU with `predict` on each set, and one with --size and --uint8.

    With `share`, each threshold is such that this share of the photo is foreground.
    """

    def with_mask(photo: np.ndarray) -> tuple[Predictor, np.ndarray]:
        logits, own = predictor.logits(photo), predictor
        if share:  # The quantile can be an even background's logit, where the last bit decides.
            own = own.tuned(threshold=expit(float(np.quantile(logits[::4, ::4], 1 - share)) - 1e-3))
        return own, own.decide(logits)

    def iou(photo: np.ndarray) -> float:
        own, mask = with_mask(photo)
        return agreement(mask, five_lines(plain.graph, photo) > own.threshold) or 0.0

    small = min((own[0] for own in photos.values()), key=np.size)
    plain = OnnxModel.convert(predictor, Form(small.shape[:2]), small)
    fixed = OnnxModel.convert(with_mask(small)[0], Form(small.shape[:2], True, uint8=True), small)
    row: dict[str, Any] = {name: min(map(iou, own)) for name, own in photos.items()}
    row["uint8"] = fixed.iou_with_predict(small)
    stated = count(fixed.architecture, fixed.form.shape).gflops
    return row | {"gflops": stated, "in_file": product_gflops(fixed.graph) / stated}


def briefly_trained(architecture: Architecture, runs: Sequence[Run], steps: int) -> Predictor:
    """On crops of all the runs' photos."""
    torch.manual_seed(0)
    module, random = build_model(architecture, pretrained=False), np.random.default_rng(0)
    pairs = [pair for run in runs for pair in _resized_pairs(run, architecture)]
    side = CROP if architecture.scale else architecture.side

    def crop() -> np.ndarray:
        pair = pairs[random.integers(len(pairs))]
        top, left = (random.integers(length - side + 1) for length in pair.shape[:2])
        return pair[top : top + side, left : left + side]

    def crops() -> torch.Tensor:
        return torch.tensor(np.stack([crop() for _ in range(BATCH)])).permute(0, 3, 1, 2) / 255

    if head_of(architecture).trains:
        is_large = architecture.resolution == LARGE_SIDE
        # A large backbone keeps its first weights, since a step of it would take seconds.
        for parameter in module.encoder.parameters() if is_large else ():
            parameter.requires_grad = False
        optimiser = torch.optim.Adam(module.parameters(), 3e-3, fused=True)
        for _ in range(steps // 10 if is_large else steps):
            batch = crops()
            optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(
                module(batch[:, :3]), batch[:, 3:]
            ).backward()
            optimiser.step()
        update_bn((crops()[:, :3] for _ in range(1 if is_large else 4)), module)
    return Predictor(module.eval(), ModelCard(architecture, 0), 0.5, (architecture.size,)).to("cpu")


def _resized_pairs(run: Run, architecture: Architecture) -> Iterator[np.ndarray]:
    """Two training photos, each with its mask as a fourth channel."""
    for row in [row for row in run.pairs() if row["split"] == "train"][:2]:
        photo, truth = read_pair(run, row)
        mask = Pyramid(truth.foreground * np.uint8(255)).coverage(architecture.size)
        yield np.dstack([Pyramid(photo).photo(architecture.size), mask])


def _test_photos(runs: Sequence[Run], most: int) -> dict[str, list[np.ndarray]]:
    rows = {run.path.name: [row for row in run.pairs() if row["split"] == "test"] for run in runs}
    return {name: [read_photo(Path(r["image"])) for r in own[:most]] for name, own in rows.items()}


def timer(predictor: Predictor, busy: bool) -> Callable[[], float]:
    """Of the trained network on a whole photo: the median wall time, with default settings."""
    architecture = predictor.card.architecture
    seen = resized_shape(predictor.card.photo_shape, architecture.size)
    image = torch.rand(1, 3, *padded_shape(architecture, seen))
    graph = traced(predictor.module, image, oldest_opset(architecture))
    if busy:
        return lambda: least_ms(graph, image.numpy())
    return lambda: median_ms(open_session(graph, THREADS), image.numpy())


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@runs_argument
@click.option("--steps", default=20, show_default=True)
@click.option("--only", multiple=True, help="A head or a backbone.")
@photos_option
@format_option
def families(
    folders: Sequence[str], steps: int, only: Sequence[str], photos: int, output_format: str
) -> None:
    runs, rows = list(map(load_run, folders)), []
    pixels = _test_photos(runs, photos)
    for architecture in FAMILIES:
        row = {"head": architecture.head, "backbone": architecture.backbone}
        if not only or set(only) & set(row.values()):
            predictor = briefly_trained(architecture, runs, steps)
            rows.append(row | {"size": architecture.size} | compared(predictor, pixels, SHARE))
            say(str(rows[-1]))
    print_rows(rows, output_format)


@main.command()
@click.argument("folder", metavar="RUN")
@photos_option
@format_option
def front(folder: str, photos: int, output_format: str) -> None:
    run = load_run(folder)
    pixels, keys = _test_photos([run], photos), ["trial_id", "head", "backbone", "scale"]
    rows = run.front().select(keys).to_pylist()
    rows = [row | compared(load_model(run, row["trial_id"]), pixels) for row in rows]
    print_rows(rows, output_format)


@main.command()
@runs_argument
@click.option("--busy", is_flag=True, help="Other programs are running: take the least CPU time.")
@format_option
def latency(folders: Sequence[str], busy: bool, output_format: str) -> None:
    keys = ["trial_id", "head", "scale", "gflops", "latency_ms"]
    fronts = {folder: load_run(folder).front().select(keys).to_pylist() for folder in folders}
    rows = [{"run": folder} | row for folder, own in fronts.items() for row in own]
    timers = [timer(load_model(row["run"], row["trial_id"]), busy) for row in rows]
    rounds = [[timed() for timed in timers] for _ in range(BUSY_ROUNDS if busy else 1)]
    for row, least in zip(rows, np.min(rounds, axis=0).tolist(), strict=True):
        row["timed_ms"] = least
        row["ratio"] = row["latency_ms"] / row["timed_ms"]
    print_rows(rows, output_format)
    by_time = sorted(rows, key=lambda row: row["timed_ms"])
    in_order = [
        fast["latency_ms"] < slow["latency_ms"]
        for fast, slow in combinations(by_time, 2)
        if slow["run"] == fast["run"] and slow["timed_ms"] > (1 + TOLERANCE) * fast["timed_ms"]
    ]
    close = sum(abs(row["ratio"] - 1) <= TOLERANCE for row in rows)
    say(
        f"Within {TOLERANCE:.0%}: {close} of {len(rows)}. Of the {len(in_order)} pairs that differ "
        f"by more, {sum(in_order)} are in the same order."
    )


if __name__ == "__main__":
    main()
