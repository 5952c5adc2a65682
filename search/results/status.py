"""How a search stands, as its driver last wrote it down."""

import fcntl
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from trainables.files import atomic_write

LOCK_FILE = ".lock"
STATUS_FILE = "status.json"


@dataclass(frozen=True)
class Status:
    seconds: float = 0.0  # Of searching, over all starts.
    seconds_left: float | None = None  # The budget's, or else an estimate.
    trials_wanted: int | None = None
    training: list[dict[str, Any]] = field(default_factory=list)
    waiting_for: str | None = None
    finished: bool = False


def write_status(folder: Path, status: Status) -> None:
    with atomic_write(folder / STATUS_FILE) as partial:
        partial.write_text(json.dumps(asdict(status)), encoding="utf-8")


def read_status(folder: Path) -> Status:
    try:
        return Status(**json.loads((folder / STATUS_FILE).read_bytes()))
    except (FileNotFoundError, ValueError):  # It holds no result, and each start writes it anew.
        return Status()


def is_running(folder: Path) -> bool:
    """Whether a driver holds the folder's lock."""
    try:
        with (folder / LOCK_FILE).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
