"""A saved model as an ONNX file, checked against PyTorch before it is written."""

import importlib.util
import logging
import os
import statistics
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spaces.errors import SegfrontError, UserError
from trainables.files import replacing
from trainables.models.foreign import cause_of
from trainables.saved import ModelCard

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

    size_mb: float
    largest_difference: float  # Between PyTorch's probabilities and onnxruntime's.
    latency_ms: float  # The median for one image, on this machine's CPU.
    threads: int


class _Deployed(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.module(image)
        return logits.sigmoid(), logits


def export_onnx(module: nn.Module, card: ModelCard, square: np.ndarray, path: Path) -> Export:
    """Write `module` to `path`, if onnxruntime agrees with it on the (R, R, 3) uint8 `square`."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError(
            "Export needs the packages of segfront's `export` extra. Install them with: "
            "pip install onnx onnxruntime onnxscript"
        )
    # onnxruntime reports its use to Microsoft unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    image = (torch.tensor(square).permute(2, 0, 1)[None] / 255).contiguous()
    deployed = _Deployed(module).eval()
    with torch.no_grad():
        expected = [output.numpy() for output in deployed(image)]
    name = f"{card.architecture.head} with backbone {card.architecture.backbone}"
    try:
        content = _serialised(deployed, image, card)
        session = _session(content)
        feed = {"image": image.numpy()}
        probabilities, logits = session.run(None, feed)
    except Exception as error:  # The exporter and the runtime each have errors of their own.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UserError(f"{name} cannot be exported to ONNX: {cause_of(cause)}.") from error
    apart = ~np.isclose(logits, expected[1], rtol=TOLERANCE, atol=TOLERANCE)
    flipped = apart & ((probabilities > card.threshold) != (expected[0] > card.threshold))
    if apart.mean() > MOST_LOGITS_APART or flipped.mean() > MOST_MASK_APART:
        raise SegfrontError(
            f"The ONNX form of {name} differs from PyTorch's at {apart.mean():.1%} of the pixels, "
            f"so {path} was not written."
        )
    with replacing(path) as partial:
        partial.write_bytes(content)
    return Export(
        size_mb=len(content) / 1e6,
        largest_difference=float(np.abs(probabilities - expected[0]).max()),
        latency_ms=_latency_ms(session, feed),
        threads=torch.get_num_threads(),
    )


def _serialised(deployed: nn.Module, image: Tensor, card: ModelCard) -> bytes:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)  # The exporter and its optimiser remark on their internals.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                deployed,
                (image,),
                input_names=["image"],
                output_names=["probabilities", "logits"],
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logging.disable(quiet)
    assert program is not None
    # Each node carries a stack trace, with the paths of this machine.
    ClearMetadataAndDocStringPass()(program.model)
    facts = asdict(card.architecture) | {
        "trial_id": card.trial_id,
        "threshold": card.threshold,
        "input": "RGB, float32 from 0 to 1, the whole photo squashed to the square",
    }
    program.model.metadata_props.update({key: str(value) for key, value in facts.items()})
    content: bytes = program.model_proto.SerializeToString()
    return content


def _session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _latency_ms(session: Any, feed: dict[str, np.ndarray]) -> float:
    times: list[float] = []
    while len(times) < 3 or (len(times) < 50 and sum(times) < TIMING_SECONDS):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
