"""Moving files between the driver's node and a worker's, through Ray's object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trainables.files import cache_folder, replacing
from trainables.training.work import Rung

CHUNK = 2**26


@ray.remote(num_cpus=0)
def _read(path: Path, offset: int) -> np.ndarray:
    return np.fromfile(path, np.uint8, CHUNK, offset=offset)


@ray.remote(num_cpus=0)
def _write(path: Path, content: np.ndarray) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.data)


@dataclass(frozen=True)
class Head:
    """The driver's node, which holds the data and the run folder."""

    node_id: str
    cache: Path

    def fetch_cached(self, names: list[str]) -> None:
        """Copy the files that this node's cache lacks. Their names fix their contents."""
        for name in names:
            local = cache_folder() / name
            if not local.exists():
                local.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(cache_folder() / "transfer.lock"):
                    if not local.exists():
                        self._download(self.cache / name, local)

    @contextmanager
    def localised(self, rung: Rung) -> Iterator[Rung]:
        """`rung` with paths on this node. What it writes goes to the head afterwards."""
        if ray.get_runtime_context().get_node_id() == self.node_id:
            yield rung
            return
        with tempfile.TemporaryDirectory(prefix="segfront-") as folder:
            source, target = Path(folder, "source"), Path(folder, "target")
            if rung.source:
                self._download(rung.source, source)
            yield replace(rung, source=rung.source and source, target=target)
            if target.exists():  # Only the first rank writes it.
                write = _write.options(scheduling_strategy=self._here)
                ray.get(write.remote(rung.target, np.fromfile(target, np.uint8)))

    @property
    def _here(self) -> NodeAffinitySchedulingStrategy:
        return NodeAffinitySchedulingStrategy(self.node_id, soft=False)

    def _download(self, remote: Path, local: Path) -> None:
        read = _read.options(scheduling_strategy=self._here)
        with replacing(local) as partial, partial.open("wb") as file:
            while file.write(ray.get(read.remote(remote, file.tell())).data) == CHUNK:
                pass
