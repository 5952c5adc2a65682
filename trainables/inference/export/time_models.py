"""Time the ONNX files beside this script, on the machine that runs it.

    python time_models.py [--threads N] [--provider CUDAExecutionProvider] [--out latency.json]

Then copy latency.json back, for `segfront pick RUN --latency latency.json`.
It needs Python 3.7, onnxruntime and numpy, on Linux or macOS.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

# onnxruntime reports its use to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

FORMAT = 1
CPU = "CPUExecutionProvider"
WARM_UP_RUNS = 2  # The first takes its memory piece by piece, and the second in one block.
FEWEST_RUNS, SECONDS = 5, 1.0


def open_session(model: bytes | Path, threads: int, provider: str = CPU, **settings: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors are raised too.
    for name, value in settings.items():
        setattr(options, name, value)
    source = model if isinstance(model, bytes) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=[provider])
    if provider not in session.get_providers():  # It falls back to the CPU by itself.
        raise RuntimeError(f"{provider} does not start on this machine")
    return session


def median_ms(session: Any, image: np.ndarray) -> float:
    """The median wall time, from the image to the file's first output."""
    run = partial(session.run, [session.get_outputs()[0].name], {"image": image})
    for _ in range(WARM_UP_RUNS):
        run()
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while len(times) < FEWEST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure(path: Path, threads: int, provider: str) -> dict[str, Any]:
    """The peak memory is that of the whole process, so each model needs a new one."""
    import resource

    session = open_session(path, threads, provider)
    facts = session.get_modelmeta().custom_metadata_map
    if "weights_sha256" not in facts:
        raise ValueError("`segfront export` did not write it")
    width, height = map(int, facts["photo_size"].split("x"))
    noise = np.random.default_rng(0)
    if session.get_inputs()[0].type == "tensor(uint8)":
        image: np.ndarray = noise.integers(256, size=(height, width, 3), dtype=np.uint8)
    else:
        image = noise.random((1, 3, height, width), dtype=np.float32)
    latency = median_ms(session, image)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "trial_id": int(facts["trial_id"]),
        "weights_sha256": facts["weights_sha256"],
        "latency_ms": latency,
        "peak_memory_mb": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
    }


def machine_name() -> str:
    """A board's name, as a Jetson or a Raspberry Pi has, or else the CPU's."""
    for path, pattern in (
        (Path("/proc/device-tree/model"), r"([^\0]+)"),
        (Path("/proc/cpuinfo"), r"model name\s*: (.+)"),
    ):
        found = path.exists() and re.search(pattern, path.read_text())
        if found:
            return found.group(1).strip()
    return f"{platform.system()} {platform.machine()}"


def holds_times(path: Path) -> bool:
    try:
        return set(json.loads(path.read_bytes())) >= {"format", "runtime", "threads", "models"}
    except (OSError, ValueError, TypeError):
        return False


def main() -> None:
    folder = Path(__file__).absolute().parent
    parser = argparse.ArgumentParser(description="Time the ONNX files beside this script.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument("--threads", type=int, default=cores, help="default: all usable cores")
    parser.add_argument("--provider", default=CPU, choices=onnxruntime.get_available_providers())
    parser.add_argument("--out", type=Path, default=folder / "latency.json")
    given = parser.parse_args()
    paths = sorted(folder.glob("[!.]*.onnx"), key=lambda path: (len(path.name), path.name))
    if not paths:
        parser.error(f"{folder} holds no .onnx file. Copy the whole folder of the export.")
    if given.threads < 1:
        parser.error(f"--threads must be 1 or more, not {given.threads}.")
    if given.out.exists() and not holds_times(given.out):
        parser.error(f"This would overwrite {given.out}, which holds no times. Give another --out.")
    if not os.access(given.out.parent, os.W_OK):
        parser.error(f"Cannot write in {given.out.parent}. Give another --out.")

    models: dict[int, dict[str, Any]] = {}
    for path in paths:
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                model = process.submit(measure, path, given.threads, given.provider).result()
        except Exception as error:  # One model may be too large for the device, and others not.
            print(f"{path.name} is left out: {error}", file=sys.stderr)
            continue
        if models.setdefault(model["trial_id"], model) is not model:
            parser.error(f"{path.name} is a second file of trial {model['trial_id']}. Move one.")
        print(f"{path.name}: {model['latency_ms']:,.1f} ms, {model['peak_memory_mb']:,.0f} MB")
    if not models:
        sys.exit("No model could be timed.")
    times = {
        "format": FORMAT,
        "machine": machine_name(),
        "runtime": f"onnxruntime {onnxruntime.__version__}, {given.provider}",
        "threads": given.threads,
        "models": list(models.values()),
    }
    given.out.write_text(json.dumps(times, indent=2) + "\n")
    print(f"Wrote {given.out}. Give it to `segfront pick RUN --latency`.")
    sys.exit(len(models) < len(paths))


if __name__ == "__main__":
    main()
