"""Whose fault an error is: the candidate's, or that of the machine that it ran on."""

import errno
from dataclasses import dataclass
from enum import Enum, auto

from spaces.errors import SegfrontError
from trainables.data.cache.store import NoRoom
from trainables.training.memory import is_out_of_memory

# A full disk or a deleted cache would fail every other trial too.
_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOENT)
_GPU_HARDWARE = ("uncorrectable ECC", "uncorrectable NVLink", "busy or unavailable")


class Fault(Enum):
    CANDIDATE = auto()  # The trial fails.
    MEMORY = auto()  # It gets more room, or smaller micro-batches.
    PROCESS = auto()  # It died, or met a fatal CUDA error. That can be either's fault: try again.
    GPU = auto()  # These two count against the node.
    NODE = auto()
    STORAGE = auto()  # The run ends, and can be resumed.


@dataclass(frozen=True)
class Failure:
    fault: Fault
    reason: str
    node: str = ""  # Ray's id, if the node is still there to tell.
    details: str = ""

    @property
    def needs_new_process(self) -> bool:
        return self.fault in (Fault.PROCESS, Fault.GPU)


class WorkerError(Exception):
    """Carries a `Failure` from the process that knows its node and its device."""

    @property
    def failure(self) -> Failure:
        failure: Failure = self.args[0]
        return failure


class UnusableGpu(SegfrontError):
    """It failed before the trial had touched it."""


def fault_of(error: BaseException, device_works: bool) -> Fault:
    if isinstance(error, UnusableGpu) or any(sign in str(error) for sign in _GPU_HARDWARE):
        return Fault.GPU
    if not device_works:
        return Fault.PROCESS
    if is_out_of_memory(error) or getattr(error, "errno", 0) == errno.ENOMEM:
        return Fault.MEMORY
    if isinstance(error, NoRoom) or getattr(error, "errno", 0) in _STORAGE_ERRORS:
        return Fault.STORAGE
    return Fault.NODE if isinstance(error, OSError) else Fault.CANDIDATE
