"""A saved model as an ONNX file, checked against PyTorch before it is written."""

import importlib.util
import logging
import os
import statistics
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spaces.candidate import Architecture
from spaces.errors import SegfrontError, UserError, cause_of
from trainables.files import atomic_write
from trainables.inference.tiles import padded_forward
from trainables.models.saved import ModelCard

OPSET = 18
# Logits agree within this, absolute plus relative. Rounding can move one of SegNet's pooling
# indices to an equal neighbour, and so a patch of logits, which is why some may differ.
TOLERANCE = 1e-3
MOST_LOGITS_APART = 0.1
MOST_MASK_APART = 0.002
TIMING_SECONDS = 1.0


@dataclass(frozen=True)
class Export:
    """What was measured of an exported file."""

    input_size: str  # "any", or the only width and height that it takes.
    size_mb: float
    largest_difference: float  # Between PyTorch's probabilities and onnxruntime's.
    latency_ms: float  # The median for one image, on this machine's CPU.
    threads: int


class _Deployed(nn.Module):
    def __init__(self, module: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.module, self.architecture = module, architecture

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = padded_forward(self.module, self.architecture, image)
        return logits.sigmoid(), logits


def export_onnx(module: nn.Module, card: ModelCard, pixels: np.ndarray, path: Path) -> Export:
    """Write `module` to `path`, if onnxruntime agrees with it on `pixels`.

    Those are a uint8 photo (H, W, 3) at the network's size.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError(
            "Export needs the packages of segfront's `export` extra. Install them with: "
            "pip install onnx onnxruntime onnxscript"
        )
    # onnxruntime reports its use to Microsoft unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    image = (torch.tensor(pixels).permute(2, 0, 1)[None] / 255).contiguous()
    deployed = _Deployed(module, card.architecture).eval()
    checked, input_size = None, "any"
    if card.architecture.scale:
        # Some layers, such as pyramid pooling, are exported for the one size that was traced.
        with suppress(SegfrontError):
            other = functional.pad(image, (0, 101, 0, 67), mode="replicate")
            checked = _checked(deployed, card, [other, image], path)
    if checked is None:
        checked, input_size = (
            _checked(deployed, card, [image], path),
            "{3}x{2}".format(*image.shape),
        )
    content, session, difference = checked
    with atomic_write(path) as partial:
        partial.write_bytes(content)
    return Export(
        input_size=input_size,
        size_mb=len(content) / 1e6,
        largest_difference=difference,
        latency_ms=_latency_ms(session, {"image": image.numpy()}),
        threads=torch.get_num_threads(),
    )


def _checked(
    deployed: nn.Module, card: ModelCard, images: list[Tensor], path: Path
) -> tuple[bytes, Any, float]:
    """A file that agrees with PyTorch on all `images`, its session, and the largest difference."""
    name = f"{card.architecture.head} with backbone {card.architecture.backbone}"
    try:
        content = _serialised(deployed, images[0], card, any_size=len(images) > 1)
        session = _session(content)
        outputs = [session.run(None, {"image": image.numpy()}) for image in images]
    except Exception as error:  # The exporter and the runtime each have errors of their own.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UserError(f"{name} cannot be exported to ONNX: {cause_of(cause)}.") from error
    differences = []
    for image, (probabilities, logits) in zip(images, outputs, strict=True):
        with torch.no_grad():
            expected = [output.numpy() for output in deployed(image)]
        apart = ~np.isclose(logits, expected[1], rtol=TOLERANCE, atol=TOLERANCE)
        flipped = apart & ((probabilities > card.threshold) != (expected[0] > card.threshold))
        if apart.mean() > MOST_LOGITS_APART or flipped.mean() > MOST_MASK_APART:
            raise SegfrontError(
                f"The ONNX form of {name} differs from PyTorch's at {apart.mean():.1%} of the "
                f"pixels, so {path} was not written."
            )
        differences.append(float(np.abs(probabilities - expected[0]).max()))
    return content, session, max(differences)


def _serialised(deployed: nn.Module, image: Tensor, card: ModelCard, any_size: bool) -> bytes:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    free = torch.export.Dim.DYNAMIC
    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)  # The exporter and its optimiser remark on their internals.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                deployed,
                (image,),
                input_names=["image"],
                output_names=["probabilities", "logits"],
                dynamic_shapes=({2: free, 3: free},) if any_size else None,
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logging.disable(quiet)
    assert program is not None
    # Each node carries a stack trace, with the paths of this machine.
    ClearMetadataAndDocStringPass()(program.model)
    resizing = "resized by `scale`" if card.architecture.scale else "squashed to the square"
    facts = card.architecture.as_written() | {
        "trial_id": card.trial_id,
        "threshold": card.threshold,
        "input": f"RGB, float32 from 0 to 1, the whole photo {resizing}",
    }
    for kind, (black, white) in (card.intensity or {}).items():
        facts |= {f"{kind}_black": black, f"{kind}_white": white}
    program.model.metadata_props.update({key: str(value) for key, value in facts.items()})
    content: bytes = program.model_proto.SerializeToString()
    return content


def _session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # Its errors are raised too.
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _latency_ms(session: Any, feed: dict[str, np.ndarray]) -> float:
    times: list[float] = []
    while len(times) < 3 or (len(times) < 50 and sum(times) < TIMING_SECONDS):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
