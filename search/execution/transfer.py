"""Moving files between the driver's node and a worker's, through Ray's object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from errno import ENOENT
from pathlib import Path

import numpy as np
import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trainables.data.cache.store import Files, Pins, digest_of, is_whole, make_room
from trainables.files import atomic_write, cache_folder
from trainables.training.work import Rung

CHUNK = 2**26


@ray.remote(num_cpus=0)
def _read(path: Path, offset: int) -> np.ndarray:
    return np.fromfile(path, np.uint8, CHUNK, offset=offset)


@ray.remote(num_cpus=0)
def _write(path: Path, content: np.ndarray) -> None:
    with atomic_write(path) as partial:
        partial.write_bytes(content.data)


@dataclass(frozen=True)
class HeadNode:
    """The driver's node, which holds the data and the run folder."""

    node_id: str
    cache: Path

    def fetch_cached(self, files: Files, pins: Pins) -> None:
        """Pin `files` in this node's cache, copying those that it lacks. Names fix contents."""
        while pins.missing(files):
            cache_folder().mkdir(parents=True, exist_ok=True)
            with FileLock(cache_folder() / "transfer.lock"):
                for name, size in pins.missing(files).items():
                    make_room(size)
                    self._download(self.cache / name, cache_folder() / name)
                    if not is_whole(name, size):
                        raise FileNotFoundError(ENOENT, "Cut off", str(self.cache / name))
                    pins.missing({name: size})

    def fetch_weights(self, path: Path) -> Path:
        """This node's copy of pretrained weights, whose path on the head names their revision."""
        if self._is_here:
            return path
        copy = cache_folder() / "pretrained" / f"{digest_of(str(path))}.safetensors"
        if not copy.exists():
            self._download(path, copy)
        return copy

    @contextmanager
    def localised(self, rung: Rung) -> Iterator[Rung]:
        """`rung` with paths on this node. What it writes goes to the head afterwards."""
        if self._is_here:
            yield rung
            return
        with tempfile.TemporaryDirectory(prefix="segfront-") as folder:
            source, parent, target = (Path(folder, name) for name in ("source", "parent", "target"))
            for remote, local in ((rung.source, source), (rung.parent, parent)):
                if remote:
                    self._download(remote, local)
            yield replace(
                rung, source=rung.source and source, parent=rung.parent and parent, target=target
            )
            if target.exists():  # Only the first rank writes it.
                write = _write.options(scheduling_strategy=self._on_head)
                ray.get(write.remote(rung.target, np.fromfile(target, np.uint8)))

    @property
    def _is_here(self) -> bool:
        return bool(ray.get_runtime_context().get_node_id() == self.node_id)

    @property
    def _on_head(self) -> NodeAffinitySchedulingStrategy:
        return NodeAffinitySchedulingStrategy(self.node_id, soft=False)

    def _download(self, remote: Path, local: Path) -> None:
        read = _read.options(scheduling_strategy=self._on_head)
        with atomic_write(local) as partial, partial.open("wb") as file:
            while file.write(ray.get(read.remote(remote, file.tell())).data) == CHUNK:
                pass
