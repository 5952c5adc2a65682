"""What is already known about files, so that none is read or decoded twice."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from spaces.errors import SegfrontError
from trainables.files import cache_folder

FOLDER = "data-4"  # Raise the number with any change to what is stored or how it is computed.
_BATCH_BYTES = 4 << 20


class Index:
    """A key-value table that threads and processes share. Writes go in batches."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.RLock()
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0

    def get(self, key: str) -> bytes | None:
        with self._lock:
            if key in self._pending:
                return self._pending[key]
            query = self._connection.execute("SELECT value FROM entries WHERE key = ?", (key,))
            return next((value for (value,) in query.fetchall()), None)

    def get_all(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The entries that there are, several times faster than one by one."""
        with self._lock:
            self.flush()
            sql = "SELECT key, value FROM entries WHERE key IN (SELECT value FROM json_each(?))"
            return dict(self._connection.execute(sql, (json.dumps(list(keys)),)))

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            self._pending[key] = value
            self._pending_bytes += len(value)
            if self._pending_bytes > _BATCH_BYTES:
                self.flush()

    def flush(self) -> None:
        with self._lock, self._connection as connection:
            if self._pending:
                connection.executemany("REPLACE INTO entries VALUES (?, ?)", self._pending.items())
            self._pending, self._pending_bytes = {}, 0


@contextmanager
def open_index() -> Iterator[Index]:
    path: Path = cache_folder() / FOLDER / "index.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=120, check_same_thread=False)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value)")
            index = Index(connection)
            try:
                yield index
            finally:
                index.flush()
    except sqlite3.DatabaseError as error:
        raise SegfrontError(
            f"The cache index {path} cannot be used ({error}). Delete it, or set SEGFRONT_CACHE "
            "to a folder on a local disk with room."
        ) from None
