"""Running the real command, and finding every process that it starts."""

import contextlib
import os
import subprocess
import sys
import time
import uuid

import psutil


class Driver:
    def __init__(self, folder, *options, environment=None):
        self._log = folder / f"{uuid.uuid4().hex}.log"
        self._seen = set()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "search.run", *map(str, options)],
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def descendants(self):
        """Those alive now, of all that were ever seen, even if their parent has since died."""
        if self.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                self._seen.update(psutil.Process(self.process.pid).children(recursive=True))
        return [process for process in self._seen if is_alive(process)]

    def kill_all(self):
        for process in (*self.descendants(), self.process):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()


def is_alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.2)
